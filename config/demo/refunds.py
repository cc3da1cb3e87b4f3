"""The demo's support agent."""

import itertools
import logging
import time
from typing import NamedTuple

from config.demo.runtime import Gate, Runtime
from config.demo.script import Script

logger = logging.getLogger("foldline")

FIRST_ORDER = 4417


class Case(NamedTuple):
    item: str
    total: int
    complaint: str
    doubt: str


CASES = (
    Case("Espresso machine", 1249, "It arrived with a cracked boiler.", "the photos show the box but not the damage"),
    Case("Standing desk", 780, "It never arrived.", "the carrier has it as delivered and signed for"),
    Case("Camera body", 2310, "The sensor has dead pixels.", "this is the account's third refund this month"),
)


def handle(agent: Script, number: int, case: Case, gate: Gate) -> None:
    order = {"id": number, "item": case.item, "total": case.total, "refunded": 0, "status": "paid"}
    ticket = {"status": "open", "notes": []}
    agent.start(f"Refund for order {number}", {"ticket": ticket}, tags=["support"], budget={"steps": 20})
    agent.prompt(f"Order {number}, {case.item.lower()}. {case.complaint} I would like my money back.")
    agent.reply("I will look up the order and check it against the refund policy.", 0.6)
    agent.call("get_order", {"order": number}, order, {"merge": {"order": order}}, 0.15)
    note = {"op": "add", "path": "/ticket/notes/-", "value": f"Within 30 days, but {case.doubt}."}
    agent.call("check_refund_policy", {"order": number}, {"eligible": True, "flags": 1}, {"patch": [note]}, 0.25)
    agent.emit("checkpoint", label="before the refund")
    agent.reply(f"The order is eligible, though {case.doubt}. A full refund needs a person's approval.", 0.7)
    approval = gate(
        {
            "id": "refund",
            "actor": agent.actor,
            "tool": "refund_payment",
            "args": {"order": number, "amount": case.total, "currency": "EUR", "to": "card ending 4242"},
            "summary": f"Refund €{case.total:,} for order {number} ({case.item.lower()})",
            "change": {"merge": {"order": {"status": "refunded", "refunded": case.total}}},
            "depends_on": ["/order/total"],
        }
    )
    if approval["status"] != "approved":
        agent.reply(f"The refund was {approval['status']}: {approval['reason'] or 'no reason given'}. I am stopping.")
        agent.emit("run.completed", result="No refund was made.")
        return
    key = f"refund-{number}"
    agent.call(
        "refund_payment",
        approval["args"],
        {"refund": f"re_{number}"},
        None,
        1.1,
        approval="refund",
        idempotency_key=key,
    )
    closed = {"merge": {"ticket": {"status": "closed"}}}
    agent.call("notify_customer", {"order": number, "template": "refund_issued"}, "queued", closed, 0.5)
    agent.reply(f"Your refund of €{case.total:,} is on its way, and should show within five days.")
    agent.emit("run.completed", result=f"Refunded €{case.total:,}.")


def work_forever(url: str, key: str) -> None:
    for number, case in zip(itertools.count(FIRST_ORDER), itertools.cycle(CASES)):
        runtime = Runtime(url, key, f"refund-{number}")
        try:
            handle(Script(runtime.send, "support-agent"), number, case, runtime.gate)
        except InterruptedError:
            pass  # A person halted the run.
        except OSError as error:
            logger.info("The demo agent gave up on order %s: %s", number, error)
        time.sleep(3)
