"""The figures of a set of runs or of each group in it, summed by the database over rows that each stand for a run."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import msgspec

from runs.core.fold.usage import COST_SCALE
from runs.core.json.values import JsonObject
from runs.core.periods import DAY
from runs.core.pricing.cost import Cost
from runs.store import database

OWN_USAGE = ("model", "agent")  # Such a group has its own calls' cost and tokens, not its runs'.
TOTAL, EACH_RUN = "total", "each run"  # Groupings beside those that a user can name.


class Tokens(NamedTuple):
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0  # These two are parts of the input.
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0  # A part of the output.

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


class Figures(msgspec.Struct, gc=False):
    key: str | None = None  # None for the runs that have no value.
    runs: int = 0
    failed: int = 0
    ended: int = 0  # Those that completed or failed.
    approvals: int = 0
    asking: int = 0  # The runs that asked for those.
    duration: int | None = None  # The median of those that ended, have a clock and are not forks.
    forks: int = 0  # Of those that ended. A fork has only a part of a run's cost, and an idle gap in its duration.
    cost: Cost = Cost()
    tokens: Tokens = Tokens()

    @property
    def failure_rate(self) -> float | None:
        return self.failed / self.ended if self.ended else None

    def as_json(self) -> JsonObject:
        return {
            "runs": self.runs,
            "ended": self.ended,
            "failed": self.failed,
            "failure_rate": self.failure_rate,
            "estimated_cost": self.cost.dollars,
            "logged_cost": self.cost.logged_cost / COST_SCALE,
            "model_calls": self.cost.calls,
            "unpriced_calls": self.cost.unpriced_calls,
            **self.tokens._asdict(),
            "median_duration_ms": self.duration and self.duration / 1000,
            "forks_left_out": self.forks,
            "approvals": self.approvals,
            "runs_with_approvals": self.asking,
        }


# Days count from the year 1, since both databases would round a time before 1970 the wrong way.
_KEYS = {TOTAL: "0", EACH_RUN: "id", "day": f"(first_time + {date(1970, 1, 1).toordinal() * DAY}) / {DAY}"}
_BY_FACET = """SELECT facet.value AS key, run.id FROM runs_run run
    LEFT JOIN runs_facet facet ON facet.run_id = run.id AND facet.kind = %s WHERE run.id IN {ids}"""
# As in `run_list.candidates`, a model is known by a reply, which may state no usage, or by usage.
_BY_USAGE = {
    "model": " UNION SELECT NULLIF(model, ''), run_id FROM runs_runusage WHERE run_id IN {ids}",
    "agent": " UNION SELECT NULL, run_id FROM runs_runusage WHERE agent = '' AND run_id IN {ids}",
}

_ENDED = "run.status IN ('completed', 'failed')"
_JOINED = "member CROSS JOIN runs_run run WHERE run.id = member.id"
_COUNTS = f"""SELECT key, COUNT(*), COUNT(*) FILTER (WHERE run.status = 'failed'), COUNT(*) FILTER (WHERE {_ENDED}),
    COUNT(*) FILTER (WHERE {_ENDED} AND run.is_fork) FROM {_JOINED} GROUP BY key"""
_APPROVALS = """SELECT key, COUNT(*), COUNT(DISTINCT run_id)
    FROM member CROSS JOIN approvals_approval asked WHERE asked.run_id = member.id GROUP BY key"""
_MEDIANS = f"""SELECT key, AVG(took) FROM (
        SELECT key, last_time - first_time AS took, COUNT(*) OVER (PARTITION BY key) AS size,
            ROW_NUMBER() OVER (PARTITION BY key ORDER BY last_time - first_time) AS place
        FROM {_JOINED} AND {_ENDED} AND last_time > first_time AND run.is_fork IS NULL) ranked
    WHERE place IN ((size + 1) / 2, size / 2 + 1) GROUP BY key"""
# SQLite refuses a sum of integers that overflows. Floats are exact far beyond any real bill.
_COSTS = ("logged_cost", "priced_cost", "calls", "unpriced_calls")
_SUMS = ", ".join(f"SUM(CAST({name} AS double precision))" for name in (*_COSTS, *Tokens._fields))
_USAGE = f"SELECT key, {_SUMS} FROM member CROSS JOIN runs_runusage spent WHERE spent.run_id = member.id"


def total(ids: Sequence[int]) -> Figures:
    return next(iter(by_group(ids, TOTAL)), Figures())


def by_group(ids: Sequence[int], group: str) -> list[Figures]:
    """A run counts whole in each of its groups, except that a model or an agent has only its own cost and tokens."""
    if group in _KEYS:
        members, parameters = f"SELECT {_KEYS[group]} AS key, id FROM runs_run WHERE id IN {{ids}}", []
    else:
        members, parameters = _BY_FACET + _BY_USAGE.get(group, ""), [group]
    members = f"WITH member AS ({members.format(ids=database.among(ids))}) "

    def rows(sql: str) -> list[tuple[Figures, list[int]]]:
        """A group that has appeared since the first query is left out."""
        fetched = database.fetch(members + sql, parameters)
        return [(found[key], [*map(int, numbers)]) for key, *numbers in fetched if key in found]

    found = {
        key: Figures(_text(key, group), runs, failed, ended, forks=forks)
        for key, runs, failed, ended, forks in database.fetch(members + _COUNTS, parameters)
    }
    for figures, (approvals, asking) in rows(_APPROVALS):
        figures.approvals, figures.asking = approvals, asking
    for figures, (median,) in rows(_MEDIANS):
        figures.duration = median
    own = f" AND spent.{group} = COALESCE(key, '')" if group in OWN_USAGE else ""
    for figures, sums in rows(f"{_USAGE}{own} GROUP BY key"):
        logged, priced, calls, unpriced, *tokens = sums
        figures.cost, figures.tokens = Cost(logged, priced, calls, unpriced), Tokens(*tokens)
    return list(found.values())


def _text(key: int | str | None, group: str) -> str | None:
    if isinstance(key, int):
        return date.fromordinal(key).isoformat() if group == "day" else str(key)
    return key
