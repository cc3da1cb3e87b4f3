from foldline_client import Run


def refund(order: str, amount: int) -> str:
    return f"Refunded {amount} on {order}."


with Run("refund-4417") as run:
    run.message("user", "Order A-4417 arrived broken.")
    print(run.gate(refund)("A-4417", 120))
