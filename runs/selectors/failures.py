"""The failure groups of some runs, the commonest first."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Case, F, Q, QuerySet, When

from accounts.models import Project
from runs.core import times
from runs.core.failures.failure import NO_TEXT, title_of, where
from runs.core.failures.trends import Period, Trend, period_of, trend_of
from runs.core.json.values import JsonObject
from runs.core.periods import MINUTE
from runs.models import Failure, Run
from runs.store import failures

REACH = 5000  # Failures that a page reads, unless it is asked for all.
MOST_RUNS = 100  # Ids that a group lists.
# An undated failure before a log's first dated record is stored with the time of its import, after the run's end.
_SEEN = Case(When(time__gt=F("run__last_time") + MINUTE, then="run__first_time"), default="time")
_COLUMNS = ("run_id", "seq", "group", _SEEN, "is_fatal", "run__slug", "run__status", "run__first_time")


class Occurrence(NamedTuple):
    run_id: int
    seq: int
    group: str
    time: int
    is_fatal: bool
    slug: str
    status: str
    started: int

    @property
    def has_ended_the_run(self) -> bool:
        return self.is_fatal and self.status == "failed"


@dataclass
class Group:
    id: str
    kind: str  # tool, model, step or run.
    name: str
    pattern: str
    count: int
    run_count: int
    failed_runs: int  # Of those runs, the ones that have failed,
    fatal_runs: int  # and the ones that failed of this. Each failed run is in one group's.
    first: Occurrence
    last: Occurrence
    trend: Trend
    examples: list[Occurrence]  # One for each of the newest runs.

    @property
    def title(self) -> str:
        return title_of(self.name, self.pattern)

    @property
    def error(self) -> str:
        return self.pattern or NO_TEXT

    def as_json(self) -> JsonObject:
        return {
            "id": self.id,
            "title": self.title,
            "where": {"kind": self.kind, "name": self.name or None},
            "error": self.pattern or None,
            "count": self.count,
            "runs": [each.slug for each in self.examples],
            "run_count": self.run_count,
            "failed_runs": self.failed_runs,
            "fatal_runs": self.fatal_runs,
            "first_seen": times.stamp(times.from_micros(self.first.time)),
            "last_seen": times.stamp(times.from_micros(self.last.time)),
            "trend": self.trend._asdict(),
            "examples": [{"run": each.slug, "seq": each.seq} for each in self.examples[:5]],
        }


class Groups(NamedTuple):
    groups: list[Group]
    total: int  # Groups, with those beyond the page.
    period: Period
    is_cut: bool  # Only the newest runs were looked at.
    offset: int = 0

    @property
    def run_count(self) -> int:
        """How many runs were looked at."""
        return self.period.earlier + self.period.later

    @property
    def next(self) -> int | None:
        """The offset of the next page."""
        return end if (end := self.offset + len(self.groups)) < self.total else None


def groups(
    runs: QuerySet[Run], *, limit: int | None = None, offset: int = 0, reach: int | None = REACH, only: str = ""
) -> Groups:
    """The groups among these runs, or `only` the one with that id.

    It reads the newest runs that hold about `reach` failures, or with None, all.
    """
    rows = failures.counted().filter(run__in=runs.order_by().values("pk"), **{"group": only} if only else {})
    read, oldest = _newest(rows, reach)
    by_group = defaultdict(list)
    for each in sorted(read, reverse=True):
        by_group[each.group].append(each)
    ranked = sorted(by_group.values(), key=lambda found: (-len(found), found[0].group))
    shown = ranked[offset:][:limit]
    period = period_of(runs.filter(pk__gte=oldest).order_by().values_list("first_time", flat=True) if shown else ())
    names = _names([found[-1] for found in shown])
    found = [_group(each, period, *names[each[0].group]) for each in shown if each[0].group in names]
    return Groups(found, len(ranked), period, oldest > 0, offset)


def _newest(rows: QuerySet[Failure], reach: int | None) -> tuple[list[Occurrence], int]:
    """The failures of whole runs, and if some runs are left out, the id of the oldest that is not."""
    values = rows.values_list(*_COLUMNS).order_by("-run_id")
    read = list(map(Occurrence._make, values if reach is None else values[: reach + 1]))
    if reach is None or len(read) <= reach:
        return read, 0
    oldest = read[reach - 1].run_id
    read = [each for each in read if each.run_id > oldest] + list(map(Occurrence._make, values.filter(run_id=oldest)))
    return read, oldest if rows.filter(run_id__lt=oldest).exists() else 0


def _at(places: Sequence[Occurrence]) -> Q:
    """The rows at these places, and a few more."""
    return Q(run_id__in={each.run_id for each in places}, seq__in={each.seq for each in places})


def _names(places: Sequence[Occurrence]) -> dict[str, tuple[str, str, str]]:
    """Each group's kind, name and pattern. They are those of its oldest failure, so that its title stays the same."""
    wanted = {(each.run_id, each.seq) for each in places}
    rows = Failure.objects.filter(_at(places)).values_list("run_id", "seq", "group", "kind", "name", "pattern")
    return {
        group: (*where(kind, name), pattern) for run, seq, group, kind, name, pattern in rows if (run, seq) in wanted
    }


def _group(found: list[Occurrence], period: Period, kind: str, name: str, pattern: str) -> Group:
    by_run: dict[int, Occurrence] = {}
    for each in found:
        if each.run_id not in by_run or each.has_ended_the_run:
            by_run[each.run_id] = each
    examples = list(by_run.values())
    return Group(
        found[0].group,
        kind,
        name,
        pattern,
        count=len(found),
        run_count=len(examples),
        failed_runs=sum(each.status == "failed" for each in examples),
        fatal_runs=sum(each.has_ended_the_run for each in examples),
        first=min(found, key=_when),
        last=max(found, key=_when),
        trend=trend_of(sorted(each.started for each in examples), period),
        examples=examples[:MOST_RUNS],
    )


def _when(each: Occurrence) -> tuple[int, int, int]:
    return each.time, each.run_id, each.seq


def title(project: Project, group: str) -> str:
    """A group's title, or nothing if the project has no such group."""
    rows = failures.counted().filter(project=project, group=group).order_by("run_id", "seq")
    return next((title_of(*row) for row in rows.values_list("name", "pattern")[:1]), "")


def errors_as_logged(places: Sequence[Occurrence]) -> dict[tuple[int, int], str]:
    rows = Failure.objects.filter(_at(places)).values_list("run_id", "seq", "line")
    return {(run, seq): text for run, seq, text in rows}
