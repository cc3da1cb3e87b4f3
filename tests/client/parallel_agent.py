"""Two refunds side by side, each of which lasts until a file of its name appears."""

import asyncio
import os
import sys
from pathlib import Path

from foldline_client import NoAnswer, Run, Suspended

run = Run(sys.argv[1], wait=False, callback_url=os.environ["CALLBACK_URL"])
seconds = float(sys.argv[2])


async def refund(order):
    with Path("ledger.txt").open("a") as ledger:
        ledger.write(f"{order}\n")
    while not Path(order).exists():
        await asyncio.sleep(0.05)


async def main():
    async with run:
        await asyncio.gather(*(run.gate(refund, key=order, expires_in=seconds)(order) for order in "AB"))
    return "completed"


try:
    print(asyncio.run(main()))
except Suspended:
    print("left")
except NoAnswer:
    print("expired")
