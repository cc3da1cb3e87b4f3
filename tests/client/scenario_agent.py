"""The agent of the shared scenarios. client/typescript/test/scenario-agent.js is the same program."""

import json
import sys
from pathlib import Path

from foldline_client import FoldlineError, Run, Suspended

options = json.loads(sys.argv[2])
run = Run(sys.argv[1], wait=options.pop("wait", True))


@run.gate(depends_on=["/total"], **options)
def refund(order, amount):
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{order} {amount}\n")
    return f"refunded {amount}"


try:
    with run:
        run.message("user", "Order A-4417 arrived broken.")
        run.set_state({"total": 120})
        run.result = refund("A-4417", 120)
        run.set_state({**run.state, "refunded": True})
    print(run.result)
except (FoldlineError, Suspended) as error:
    print(type(error).__name__, getattr(error, "status", ""))
