from agents import Agent, Model, function_tool

from foldline_client import Run
from foldline_client.adapters.openai_agents import run_agent


@function_tool(needs_approval=True)
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order}."


async def support(model: Model | str, run_id: str, question: str) -> str:
    agent = Agent(name="support", model=model, tools=[refund])
    async with Run(run_id) as run:
        result = await run_agent(run, agent, question)
    return result.final_output
