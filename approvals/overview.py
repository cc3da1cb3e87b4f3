"""What the overview's plots show of a selection of runs. Each reads all of it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from django.db.models import Count, F, Q

from accounts.models import Project
from approvals.inbox import DECIDED
from approvals.selectors import approvals_of
from approvals.stats.selection import Selection
from runs.core import times
from runs.models import PROJECT_LOG, Facet, Run
from runs.store import facets, tool_times

_TOOLS = 8


class Requests(NamedTuple):
    asked: int
    expired: int
    waits: list[int]  # Until a person decided, ascending.


class Rejections(NamedTuple):
    tool: str
    rejected: int
    asked: int


class Slowness(NamedTuple):
    tool: str
    median: int
    slow: int  # The 95th percentile.
    calls: int
    runs: int = 0


def percentile(counts: Counter[int], percent: int) -> int:
    """A percentile by nearest rank, so it is always a value that occurred."""
    values, rank = sorted(counts), -(-counts.total() * percent // 100)
    return values[bisect_left([*accumulate(counts[value] for value in values)], rank)]


def earliest_start(project: Project, since: int, until: int) -> int | None:
    runs = Run.objects.filter(project=project, first_time__gte=since, first_time__lt=until).exclude(slug=PROJECT_LOG)
    return runs.order_by("first_time").values_list("first_time", flat=True).first()


def metadata_kinds(project: Project, most: int) -> Sequence[str]:
    return facets.metadata_kinds(project, most)


def outcomes(chosen: Selection, origin: int, width: int) -> list[tuple[int, str, int]]:
    """How many runs have each status in each stretch of time, numbered from `origin`, which no run precedes."""
    stretches = chosen.runs.annotate(stretch=(F("first_time") - origin) / width)
    return list(stretches.values_list("stretch", "status").annotate(Count("pk")))


def requests(project: Project, chosen: Selection) -> Requests:
    rows = approvals_of(project).filter(run__in=chosen.runs)
    decided = rows.filter(status__in=DECIDED, decided_by__startswith="user:").values_list("requested_at", "closed_at")
    waits = sorted(times.micros(closed) - times.micros(opened) for opened, closed in decided if closed)
    return Requests(rows.count(), approvals_of(project, "expired").filter(run__in=chosen.runs).count(), waits)


def most_rejected(project: Project, chosen: Selection) -> list[Rejections]:
    rows = approvals_of(project).filter(run__in=chosen.runs).exclude(tool=None).values_list("tool")
    counted = rows.annotate(rejected=Count("pk", filter=Q(status="rejected")), asked=Count("pk"))
    return [Rejections(*row) for row in counted.filter(rejected__gt=0).order_by("-rejected", "tool")[:_TOOLS]]


def slowest(chosen: Selection, seconds: float) -> tuple[list[Slowness], int]:
    """The tools with the longest median call, and how many runs are still to be read."""
    by_tool, left = tool_times.of_runs(chosen.ids, seconds)
    tools = [Slowness(tool, percentile(each, 50), percentile(each, 95), each.total()) for tool, each in by_tool.items()]
    tools = sorted(tools, key=lambda each: (-each.median, each.tool))[:_TOOLS]
    having = Facet.objects.filter(run__in=chosen.runs, kind="tool", value__in=[each.tool for each in tools])
    runs = dict(having.values_list("value").annotate(Count("run")))
    return [each._replace(runs=runs.get(each.tool, 0)) for each in tools], left
