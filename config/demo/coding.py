"""The demo's coding agent. It asks a question, and then wants to run the same command again and again."""

import logging

from config.demo.runtime import Gate, Runtime
from config.demo.script import Script

logger = logging.getLogger("foldline")

_QUESTION = {
    "id": "rounding",
    "question": "The cart and the invoice round half a cent differently. Which one is right?",
    "schema": {
        "type": "object",
        "properties": {
            "rounding": {
                "title": "Rounding",
                "oneOf": [
                    {"const": "half_up", "title": "The cart: half a cent goes up"},
                    {"const": "half_even", "title": "The invoice: to the even cent"},
                ],
            },
            "note": {"type": "string", "title": "Anything else that I should know"},
        },
        "required": ["rounding"],
    },
}


def fix_rounding(agent: Script, gate: Gate) -> None:
    agent.start("Fix the rounding in checkout", {"failing": 6}, tags=["coding"])
    agent.prompt("Six checkout tests are off by a cent. Fix them.")
    agent.call("read_file", {"path": "src/money.ts"}, "export const round = ...", None, 0.1)
    asked = gate({**_QUESTION, "actor": agent.actor})
    if asked["status"] != "answered":
        agent.emit("run.completed", result="Nobody said which rounding is right, so I changed nothing.")
        return
    agent.reply(f"I will use {asked['answer']['rounding']} everywhere, one module at a time.", 0.3)
    repeat_until_green(agent, gate, "npm test", 6)


def clear_warnings(agent: Script, gate: Gate) -> None:
    agent.start("Clear the lint warnings", {"failing": 5}, tags=["coding"])
    agent.prompt("Clear the lint warnings in the shop.")
    repeat_until_green(agent, gate, "npm run lint", 5)


def repeat_until_green(agent: Script, gate: Gate, command: str, failing: int) -> None:
    for left in reversed(range(failing)):
        agent.call("edit_file", {"path": f"src/checkout/part{left + 1}.ts"}, "edited", None, 0.2)
        request = {"id": f"check-{failing - left}", "tool": "shell", "args": {"command": command}, "folder": "shop"}
        approval = gate({**request, "actor": agent.actor})
        if approval["status"] != "approved":
            agent.emit("run.completed", result=f"I may not run {command}, so the fix is unchecked.")
            return
        agent.call(
            "shell", approval["args"], f"{left} failing", {"merge": {"failing": left}}, 0.4, approval=request["id"]
        )
    agent.emit("run.completed", result=f"{command} passes.")


def work(url: str, key: str) -> None:
    runtime = Runtime(url, key, "fix-rounding")
    try:
        fix_rounding(Script(runtime.send, "coding-agent"), runtime.gate)
    except OSError as error:  # As when a person halts the run.
        logger.info("The demo's coding agent gave up: %s", error)
