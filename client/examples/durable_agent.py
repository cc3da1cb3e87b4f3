"""Kill it at any point and start it again under the same run id: no line of ledger.txt is repeated."""

import sys
from pathlib import Path

from foldline_client import Rejected, Run

LEDGER = Path("ledger.txt")  # Stands for the outside world.


def post(entry: str) -> str:
    with LEDGER.open("a") as ledger:
        ledger.write(entry + "\n")
    return entry


def find(key: str) -> str | None:
    entries = LEDGER.read_text().splitlines() if LEDGER.exists() else []
    return next((entry for entry in entries if key in entry), None)


run = Run(sys.argv[1], name="Refund A-4417", budget={"tokens": 20_000})


def plan() -> dict[str, int]:
    run.model_response("example-model", "Refund it in full.", input_tokens=412, output_tokens=9)
    return {"amount": 120}


@run.gate(check=find, summary=lambda args: f"Refund {args['amount']} on {args['order']}")
def refund(order: str, amount: int, idempotency_key: str) -> str:
    return post(f"refund {order} {amount} {idempotency_key}")


def main() -> None:
    run.message("user", "Order A-4417 arrived broken.")
    run.set_state({"order": "A-4417", "status": "paid"})
    run.checkpoint("before the refund")
    # Safe to repeat, so after a crash it simply runs again.
    proposal = run.step("plan", plan, repeatable=True, validate=lambda plan: plan["amount"] <= 120)
    try:
        # After a crash, `find` asks the ledger whether it landed.
        refund("A-4417", proposal["amount"])
        run.set_state({**run.state, "status": "refunded"})
    except Rejected as rejection:
        run.set_state({**run.state, "status": "declined", "why": rejection.reason})
    # Neither, so after a crash in the middle of it a person decides.
    run.step("email", lambda: post(f"email {run.state['status']}"))
    run.result = run.state["status"]


with run:
    main()
print(run.result)
