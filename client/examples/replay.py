"""Check today's code against a recorded run. No server is needed, and no step runs."""

import sys

from foldline_client import Run


def refund(order: str, amount: int) -> str:
    raise AssertionError("A replay never calls this.")


with Run.replay(sys.argv[1]) as run:
    assert run.gate(refund)("A-4417", 120) == "Refunded 120 on A-4417."
