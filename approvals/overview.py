"""The figures on the overview. Each reads a bounded number of the newest rows, and says when there were more."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Q

from accounts.models import Project
from approvals.inbox import DECIDED
from approvals.models import ApprovalRow
from runs.core import times
from runs.core.run_filters import RunFilters
from runs.models import PROJECT_LOG, Entry, Run
from runs.selectors import run_list
from runs.store import hidden

MOST_RUNS = 5000
MOST_APPROVALS = 2000
MOST_RECORDS = 20_000
_TOOLS = 8


class Started(NamedTuple):
    time: int
    status: str


class Asked(NamedTuple):
    tool: str | None
    status: str
    wait: int | None  # Until a person decided.


class Runs(NamedTuple):
    started: list[Started]  # Newest first.
    is_cut: bool


class Requests(NamedTuple):
    asked: list[Asked]
    after: int | None  # The row at which reading stopped, if it did.
    is_cut: bool  # Whether that left out some of the period.


class Rejections(NamedTuple):
    tool: str
    rejected: int
    asked: int


class Slowness(NamedTuple):
    tool: str
    median: int
    slow: int  # The 95th percentile.
    calls: int


def percentile(ascending: Sequence[int], percent: int) -> int:
    """A percentile by nearest rank, so it is always a value that occurred."""
    return ascending[-(-len(ascending) * percent // 100) - 1]


def started(project: Project, since: int | None, until: int) -> Runs:
    """The runs in a period. Where they are too many, it begins later, so that a list can show exactly these."""
    runs = Run.objects.filter(Q() if since is None else Q(first_time__gte=since), project=project, first_time__lt=until)
    newest = runs.exclude(slug=PROJECT_LOG).order_by("-first_time").values_list("first_time", "status")
    found = [Started(*run) for run in newest[: MOST_RUNS + 1]]
    if len(found) <= MOST_RUNS:
        return Runs(found, is_cut=False)
    # A cut must not part runs that started at one time.
    later = [run for run in found if run.time > found[-1].time]
    return Runs(later or [Started(*run) for run in newest.filter(first_time=found[0].time)], is_cut=True)


def asked(project: Project, since: int | None, until: int) -> Requests:
    rows = ApprovalRow.objects.filter(project=project).order_by("-pk")
    columns = rows.values_list("pk", "tool", "status", "requested_at", "closed_at", "decided_by")
    newest, found = list(columns[: MOST_APPROVALS + 1]), []
    for _, tool, status, opened, closed, by in newest[:MOST_APPROVALS]:
        if (since or 0) <= times.micros(opened) < until:
            by_person = status in DECIDED and (by or "").startswith("user:")
            found.append(
                Asked(tool, status, times.micros(closed) - times.micros(opened) if closed and by_person else None)
            )
    if len(newest) <= MOST_APPROVALS:
        return Requests(found, None, is_cut=False)
    return Requests(found, newest[-1][0], is_cut=times.micros(newest[-1][3]) >= (since or 0))


def most_rejected(requests: Sequence[Asked]) -> list[Rejections]:
    counts = Counter(request.tool for request in requests)
    rejected = Counter(request.tool for request in requests if request.tool and request.status == "rejected")
    return [Rejections(tool, count, counts[tool]) for tool, count in rejected.most_common(_TOOLS)]


def slowest(project: Project, since: int | None) -> list[Slowness]:
    """The tools with the longest median call.

    Rejected calls are left out, since their time is a wait for a person. So are calls of no length, which come from
    logs with no clock.
    """
    entries = Entry.objects.filter(project=project)
    edge = entries.order_by("-recorded").values_list("recorded", flat=True)[MOST_RECORDS : MOST_RECORDS + 1].first()
    calls = entries.filter(
        hidden.is_visible(),
        Q(type="tool.called") | Q(type="tool.result", begin_seq=None),
        Q() if since is None else Q(sort_time__gte=since),
        recorded__gte=edge or 0,
        outcome__in=("ok", "failed"),
        duration__gt=0,
        duplicate_of=None,
    )
    durations = defaultdict(list)
    for tool, duration in sorted(calls.exclude(name=None).values_list("name", "duration")[:MOST_RECORDS]):
        durations[tool or ""].append(duration or 0)
    tools = [Slowness(tool, percentile(each, 50), percentile(each, 95), len(each)) for tool, each in durations.items()]
    return sorted(tools, key=lambda tool: -tool.median)[:_TOOLS]


def runs_with(project: Project, tool: str, since: int | None, now: int) -> int:
    """How many runs the list has for a tool in a period, up to one more than `MOST_RUNS`."""
    return run_list.count_with_tool(
        project, RunFilters(now, having=(("tool", tool),), active_since=since), MOST_RUNS + 1
    )
