"""A regression test, from `foldline export RUN --format jsonl > refund.jsonl`. No model is called, and no tool runs."""

from pydantic_ai import Agent

from foldline_client import Run
from foldline_client.adapters.pydantic_ai import Foldline


def test_a_broken_order_is_refunded(agent: Agent) -> None:
    with Run.replay("refund.jsonl", ignore=r"Today is \S+") as run:
        result = agent.run_sync("Order A-4417 arrived broken.", capabilities=[Foldline(run)])
    assert result.output == "Refunded 60 on A-4417."
