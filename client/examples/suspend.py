import sys

from foldline_client import Run, Suspended


def refund(order: str, amount: int) -> str:
    return f"Refunded {amount} on {order}."


try:
    with Run(sys.argv[1], wait=False, timeout=20) as run:
        print(run.gate(refund)("A-4417", 120))
except Suspended as waiting:
    print(waiting)
