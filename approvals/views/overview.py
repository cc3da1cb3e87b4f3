"""The overview page: charts of a project's runs and approvals."""

from collections import Counter
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts import clock
from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Project
from approvals import overview, overview_charts
from runs.core import times
from runs.core.periods import DAY, HOUR
from runs.web import parameters

WINDOWS = {
    "1h": ("Hour", "the last hour", HOUR),
    "24h": ("Day", "the last 24 hours", DAY),
    "7d": ("Week", "the last 7 days", 7 * DAY),
    "30d": ("Month", "the last 30 days", 30 * DAY),
    "all": ("All", "the project's history", None),
}

Context = dict[str, Any]


@page()
def overview_page(request: HttpRequest, who: Principal) -> HttpResponse:
    now = times.micros(clock.now())
    window = parameters.choice(request.GET, "window", tuple(WINDOWS)) or _default_window(who.project, now)
    _, covers, length = WINDOWS[window]
    since = None if length is None else now - length
    tools = overview.slowest(who.project, since)
    context = {
        "windows": {name: title for name, (title, *_) in WINDOWS.items()},
        "window": window,
        "covers": covers,
        "since": _stamp(since),
        "slowest": [(tool, overview.runs_with(who.project, tool.tool, since, now)) for tool in tools],
        "most_runs": overview.MOST_RUNS,
        "longest": max((tool.slow for tool in tools), default=0),
        "most_records": overview.MOST_RECORDS,
    }
    context |= _runs(who.project, since, now) | _approvals(who.project, since, now)
    return render(request, "approvals/overview.html", context)


def _default_window(project: Project, now: int) -> str:
    """The shortest window that holds all of the last week's runs, or "all" if there are only older ones."""
    recent = overview.started(project, now - 7 * DAY, now).started
    if not recent:
        return "all"
    return next(name for name, (*_, length) in WINDOWS.items() if length and now - length <= recent[-1].time)


def _runs(project: Project, since: int | None, now: int) -> Context:
    runs, is_cut = overview.started(project, since, now)
    if not runs:
        return {}
    start = runs[-1].time if since is None or is_cut else since
    plot, counts = overview_charts.by_outcome(runs, start, now), Counter(run.status for run in runs)
    return {
        "run_count": len(runs),
        "runs_are_cut": is_cut,
        "counted_runs": _query(since=_stamp(start), until=_stamp(now)),
        "outcomes": [(status, counts[status]) for status in reversed(overview_charts.STACKED) if counts[status]],
        "plot": plot,
        "columns": [(column, _stamp(column.start), _stamp(column.end)) for column in plot.columns],
        "ticks": [plot.columns[0].start, plot.columns[len(plot.columns) // 2].start],
        "tick_style": "minute" if now - start <= DAY else "day",
    }


def _stamp(moment: int | None) -> str:
    return "" if moment is None else times.from_nanoseconds(moment * 1000)


def _query(**values: str | int | None) -> str:
    """What a link adds so that its list holds what was counted. Its times are fixed, since the period moves on."""
    return urlencode({name: value for name, value in values.items() if value})


def _approvals(project: Project, since: int | None, now: int) -> Context:
    requests, after, is_cut = overview.asked(project, since, now)
    rejected = overview.most_rejected(requests)
    waits = sorted(request.wait for request in requests if request.wait is not None)
    return {
        "request_count": len(requests),
        "requests_are_cut": is_cut,
        "counted_requests": _query(since=_stamp(since), until=_stamp(now), after=after),
        "expired": sum(request.status == "expired" for request in requests),
        "decided": len(waits),
        "waits": overview_charts.by_wait(waits),
        "median_wait": overview.percentile(waits, 50) if waits else None,
        "long_wait": overview.percentile(waits, 95) if waits else None,
        "rejected": rejected,
        "most_asked": max((tool.asked for tool in rejected), default=0),
    }
