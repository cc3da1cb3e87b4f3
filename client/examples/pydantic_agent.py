from pydantic_ai import Agent, Tool
from pydantic_ai.models import Model

from foldline_client import Run
from foldline_client.adapters.pydantic_ai import Foldline


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order}."


def support(model: Model | str, run_id: str, question: str) -> str:
    agent = Agent(model, name="support", tools=[Tool(refund, requires_approval=True)])
    with Run(run_id) as run:
        return agent.run_sync(question, capabilities=[Foldline(run)]).output
