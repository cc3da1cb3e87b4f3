"""Budgets: limits on how much a run may do, and a meter of what it has used."""

from collections.abc import Mapping

import msgspec

from runs.core.fold.usage import COST_SCALE, Usage
from runs.core.json.values import Json, dumps, plausible_number
from runs.core.text import clip

_MOST_IGNORED = 5
NAMES = ("steps", "tokens", "seconds", "repeats", "cost")


def tightest(*budgets: Json) -> dict[str, float]:
    """Each limit at its lowest. Anything that is not a limit is passed over."""
    found: dict[str, float] = {}
    for budget in budgets:
        for name in NAMES if isinstance(budget, Mapping) else ():
            if (limit := plausible_number(budget.get(name))) is not None:
                found[name] = min(limit, found.get(name, limit))
    return found


class Meter(msgspec.Struct):
    limits: dict[str, int | float] = {}  # With `float` alone, a saved 5 would come back as 5.0.
    steps: int = 0
    repeats: int = 0  # The longest streak of identical calls.
    began: int = 0
    # What was used before each renewal. Resuming a run that its budget halted grants the same allowance again.
    renewed: dict[str, int | float] = {}
    halted_for: str = ""
    cost_renewed_at: int = 0  # A seq. Estimates change with prices, so they are counted from a place in the run.
    ignored: list[str] = []  # What a start gave as a limit and is none, in words for the run's page.

    def note_ignored(self, budget: Json) -> None:
        """Released programs may send such limits, so they are not refused. Null stands for no limit."""
        for name, limit in (budget if isinstance(budget, dict) else {"budget": budget}).items():
            if limit is not None and (name not in NAMES or plausible_number(limit) is None):
                text = f"{clip(name, 40)} = {clip(dumps(limit).decode(), 40)}"
                if text not in self.ignored and len(self.ignored) < _MOST_IGNORED:
                    self.ignored.append(text)

    def used(self, usage: Usage, now: int) -> dict[str, float]:
        """The cost is the log's own, in dollars. The fold knows no prices."""
        tokens = usage.input_tokens + usage.output_tokens
        spent = {"steps": self.steps, "tokens": tokens, "seconds": (now - self.began) / 1e6, "repeats": self.repeats}
        cost = (usage.cost - self.renewed.get("cost", 0)) / COST_SCALE
        return {name: value - self.renewed.get(name, 0) for name, value in spent.items()} | {"cost": cost}

    def renew(self, usage: Usage, now: int, seq: int) -> None:
        if self.halted_for == "repeats":
            self.repeats = 0
        elif self.halted_for == "cost":
            self.renewed["cost"], self.cost_renewed_at = usage.cost, seq
        elif self.halted_for in NAMES:
            name = self.halted_for
            self.renewed[name] = self.renewed.get(name, 0) + self.used(usage, now)[name]
        self.halted_for = ""


def first_passed(limits: Mapping[str, float], used: Mapping[str, float]) -> str | None:
    return next((name for name in NAMES if name in limits and used[name] > limits[name]), None)
