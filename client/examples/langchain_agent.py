from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langgraph.checkpoint.memory import InMemorySaver

from foldline_client import Run
from foldline_client.adapters.langgraph import invoke


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order}."


def support(model: BaseChatModel | str, run_id: str, question: str) -> str:
    review = HumanInTheLoopMiddleware({"refund": True})
    agent = create_agent(model, [refund], middleware=[review], checkpointer=InMemorySaver())
    with Run(run_id) as run:
        state = invoke(run, agent, {"messages": [{"role": "user", "content": question}]})
    return state["messages"][-1].text
