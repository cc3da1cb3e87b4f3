import os
from collections.abc import Mapping
from pathlib import Path

from foldline_client import BadCallback, NotApproved, Run, Suspended, verify_callback


def refund(order: str, amount: int) -> str:
    with Path("ledger.txt").open("a") as ledger:  # Stands for the outside world.
        ledger.write(f"refund {order} {amount}\n")
    return "refunded"


def handle_order(order: str) -> str:
    """Call it to begin, and the callback calls it again. It returns as soon as it has to wait."""
    try:
        with Run(order, wait=False, callback_url=os.environ["CALLBACK_URL"]) as run:
            run.message("user", f"Order {order} arrived broken.")
            return run.gate(refund)(order, 120)
    except Suspended:
        return "waiting"
    except NotApproved as error:
        return error.status


def wake(body: bytes, headers: Mapping[str, str]) -> tuple[int, str]:
    """The route at CALLBACK_URL."""
    try:
        message = verify_callback(body, headers, os.environ["CALLBACK_SECRET"])
    except BadCallback as error:
        return 401, str(error)
    return 200, handle_order(message["data"]["run"])
