"""A length of time, as a policy or a grant gives it."""

import re
from typing import Any

from runs.core.json.values import plausible_number

_YEAR = 365 * 86400
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*([smhd])")


def seconds_of(value: Any) -> float:
    if isinstance(value, str) and not _DURATION.sub("", value).strip():
        value = sum(float(number) * _UNITS[unit] for number, unit in _DURATION.findall(value))
    seconds = plausible_number(value)
    if not seconds or seconds > _YEAR:
        raise ValueError('must be a time of up to a year, such as "90s", "30m", "4h" or "2d".')
    return int(seconds) if seconds == int(seconds) else seconds


def as_text(seconds: float) -> str:
    """In the largest unit that divides it, such as "90 minutes". One day reads as "24 hours"."""
    names = {"day": 86400, "hour": 3600, "minute": 60} if seconds != 86400 else {"hour": 3600}
    name, size = next(((name, size) for name, size in names.items() if not seconds % size), ("second", 1))
    return f"{seconds / size:g} {name}{'s' * (seconds != size)}"
