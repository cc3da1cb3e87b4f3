"""Breaks runs down into groups: their order, the filters that find each, and the CSV."""

import codecs
from collections.abc import Callable, Iterator
from typing import NamedTuple

from approvals.stats import figures
from approvals.stats.figures import Figures
from approvals.stats.selection import Selection, period
from runs.core import facets, times
from runs.core.json.values import JsonObject
from runs.core.periods import DAY
from runs.core.run_filters import Given
from runs.evidence import audit_csv


class Measure(NamedTuple):
    title: str
    of: Callable[[Figures], float | None]


MEASURES = {
    "runs": Measure("Runs", lambda each: each.runs),
    "failure_rate": Measure("Failure rate", lambda each: each.failure_rate),
    "cost": Measure("Cost", lambda each: each.cost.amount),
    "tokens": Measure("Tokens", lambda each: each.tokens.total if each.cost.calls else None),
    "duration": Measure("Median duration", lambda each: each.duration),
    "approvals": Measure("Approvals asked", lambda each: each.approvals),
}


def checked(group: str) -> str:
    return facets.checked("group", group, ("day",))


def groups_of(selection: Selection, group: str, measure: str = "runs") -> list[Figures]:
    """Days in order of time, and other groups with the highest measure first."""

    def rank(each: Figures) -> tuple[bool, float, int]:
        value = MEASURES[measure].of(each)
        return value is None, -(value or 0), -each.runs

    found = sorted(figures.by_group(selection.ids, group), key=lambda each: (each.key is None, each.key))
    return found if group == "day" else sorted(found, key=rank)


def filters_of(selection: Selection, group: str, key: str | None) -> Given:
    """What narrows the selection to one group."""
    if key is None:
        return {"without": [group]}
    if group != "day":
        return {group: [key]}
    start, chosen = times.micros(f"{key}T00:00:00Z"), selection.given
    since = max([start, *map(times.micros, chosen.get("since", ()))])
    return period(since, min([start + DAY, *map(times.micros, chosen.get("until", ()))]))


def as_json(selection: Selection, group: str, each: Figures) -> JsonObject:
    return {"key": each.key, **each.as_json(), "filter": selection.query(filters_of(selection, group, each.key))}


def as_csv(groups: list[Figures]) -> Iterator[bytes]:
    yield codecs.BOM_UTF8 + audit_csv.encode(["key", *Figures().as_json()])
    for each in groups:
        yield audit_csv.encode([each.key or "", *map(_number, each.as_json().values())])


def _number(value: float | None) -> str:
    """Without an exponent, which some spreadsheets take for text."""
    return f"{value:.10f}".rstrip("0").rstrip(".") if isinstance(value, float) else "" if value is None else str(value)
