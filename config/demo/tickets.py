"""A week of support tickets under two prompts, so that the overview has something to add up."""

import random
from collections.abc import Iterator

from config.demo.script import Script
from runs.core.json.values import JsonObject

COUNT = 60
_FIRST_WITH_V2 = 29
_APART = 2.4 * 3600
_TOPICS = ("Late parcel", "Wrong size", "Charged twice", "Damaged on arrival", "Change of address")
_MODELS = ("claude-sonnet-4-5", "claude-haiku-4-5", "claude-sonnet-4-5", "gpt-4.1-mini")
_UNPRICED = (12, 47)
# By the tool that fails: its error, and the tickets that fail of it.
_CAUSES = {
    "lookup_order": ("Order {order} was not found", (4, 21, 38)),
    "issue_credit": ("The payment provider timed out after {order}ms", (15, 52)),
    "send_reply": ("Template variable 'customer_name' is missing in /templates/{order}.txt", (31, 35, 41, 44, 50, 57)),
}


def runs() -> Iterator[tuple[str, list[JsonObject]]]:
    """Each ticket's run id and events, the oldest first."""
    dice = random.Random(3)
    for number in range(COUNT):
        events: list[JsonObject] = []
        actor = "billing-agent" if number % 5 == 2 else "support-agent"
        _ticket(Script(events.append, actor, (COUNT - number) * _APART), number, dice)
        yield f"ticket-{7100 + number}", events


def _ticket(agent: Script, number: int, dice: random.Random) -> None:
    version, topic, order = 1 + (number >= _FIRST_WITH_V2), _TOPICS[number % 5], 3000 + 17 * number
    model = "in-house-triage" if number in _UNPRICED else _MODELS[number % 4]
    metadata = {"prompt_version": version, "channel": dice.choice(("chat", "chat", "email"))}
    state = {"order": {"id": order, "status": "open"}}
    agent.start(f"Ticket {7100 + number}: {topic}", state, tags=[f"prompt-v{version}"], metadata=metadata)
    agent.prompt(f"{topic}, order {order}.")
    agent.wait(dice.uniform(1, 4))
    # The second prompt is the longer, and has the agent search the policies.
    cached = 4000 if version == 1 else 9000
    usage = {"input_tokens": cached + dice.randrange(300, 3000), "output_tokens": dice.randrange(150, 700)}
    agent.emit(
        "model.responded", model=model, content="I will look it up.", usage=usage | {"cache_read_tokens": cached}
    )
    is_credited = number % 3 == 0 or number in _CAUSES["issue_credit"][1]
    tools = ["lookup_order", *["search_policies"] * (version == 2), *["issue_credit"] * is_credited, "send_reply"]
    for tool in tools:
        error, failing = _CAUSES.get(tool, ("", ()))
        if number in failing:
            agent.fail_call(tool, {"order": order}, error.format(order=order), dice.uniform(0.2, 3))
            agent.emit("run.failed", error=error.format(order=order))
            return
        change = {"merge": {"order": {"status": "refunded"}}} if tool == "issue_credit" else None
        agent.call(tool, {"order": order}, "done", change, dice.uniform(0.1, 0.3 if tool == "lookup_order" else 1.2))
    agent.emit("run.completed", result="Answered.")
