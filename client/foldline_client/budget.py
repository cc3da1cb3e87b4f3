"""A run's budget. The server halts a run that has passed a limit; the client stops just before."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import datetime, timezone

from .history import History


@dataclass(frozen=True)
class Budget:
    steps: int | None = None
    tokens: int | None = None
    seconds: float | None = None
    repeats: int | None = None
    cost: float | None = (
        None  # In US dollars. The client knows the costs that it logs, and the server estimates the rest.
    )


def spent_budget(history: History, now: datetime, new_step: bool) -> str | None:
    """A message that names the budget with no room for one more step or call, or None."""
    used = {
        "steps": max(history.spent["calls"], history.spent["steps"] if new_step else 0),
        "tokens": history.spent["tokens"],
        "seconds": (now - _parse_utc(history.began)).total_seconds() if history.began else 0,
        "cost": round(history.cost, 10),
    }
    for name, amount in used.items():
        limit = history.budget.get(name)
        if limit is not None and amount >= limit and name not in history.left_to_server:
            return f"The budget of {f'${limit}' if name == 'cost' else f'{limit} {name}'} is spent."
    return None


def _parse_utc(text: str) -> datetime:
    # Python 3.10 reads neither a "Z" nor fractions of any length.
    fraction = re.search(r"\.\d+", text)
    seconds = datetime.fromisoformat(text[:19]).replace(tzinfo=timezone.utc).timestamp()
    return datetime.fromtimestamp(seconds + (float(fraction[0]) if fraction else 0), timezone.utc)
