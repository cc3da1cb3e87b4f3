"""The list of failure groups, and the page of one."""

from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render

from accounts import clock
from accounts.access import Principal
from accounts.decorators import HtmxHttpRequest, page
from runs.core import run_filters, times
from runs.core.failures.failure import GROUP_ID
from runs.core.failures.trends import Period, Trend
from runs.core.problems import not_found
from runs.models import Run
from runs.selectors import failures, run_list
from runs.views import filter_menus
from runs.web import parameters
from runs.web.paging import position_of

ROWS = 50
_EXAMPLES = 20


class Column(NamedTuple):
    runs: int
    top: str
    since: int
    until: int


@page()
def groups_page(request: HtmxHttpRequest, who: Principal) -> HttpResponse:
    runs, reach, context = _chosen(request, who)
    cursor = request.GET.get("cursor", "")
    found = failures.groups(runs, limit=ROWS, offset=position_of(cursor) if cursor else 0, reach=reach)
    return render(request, "runs/failures/list.html", context | {"failures": found})


@page()
def group_page(request: HtmxHttpRequest, who: Principal, group: str) -> HttpResponse:
    if not (title := GROUP_ID.fullmatch(group) and failures.title(who.project, group)):
        raise not_found("There is no such failure group. Its runs may have been removed, or have completed since.")
    runs, reach, context = _chosen(request, who)
    found = failures.groups(runs, reach=reach, only=group)
    for shown in found.groups:
        examples = shown.examples[:_EXAMPLES]
        errors = failures.errors_as_logged(examples)
        context |= {
            "group": shown,
            "examples": [(each, errors.get((each.run_id, each.seq), "")) for each in examples],
            "columns": _columns(shown.trend, found.period),
            "highest": max(shown.trend.columns),
        }
    return render(request, "runs/failures/group.html", context | {"failures": found, "title": title})


def _chosen(request: HtmxHttpRequest, who: Principal) -> tuple[QuerySet[Run], int | None, dict[str, Any]]:
    """The runs that pass the filters, how many failures to read, and what the filters' form needs."""
    kept = run_filters.given(request.GET)
    chosen = run_list.look(who.project, run_filters.parse(kept, times.micros(clock.now())))
    is_whole = bool(parameters.choice(request.GET, "reach", ("all",)))
    context = filter_menus.context(who.project, kept, chosen)
    context |= {"is_whole": is_whole, "failure_query": run_filters.encode(kept)}
    runs = run_list.matching(who.project, chosen).filter(run_list.named(chosen.q))
    return runs, None if is_whole else failures.REACH, context


def _columns(trend: Trend, period: Period) -> list[Column]:
    edges, most = period.edges, max(trend.columns) or 1
    return [
        Column(runs, f"{100 - 100 * runs / most:.1f}", *edges[at : at + 2]) for at, runs in enumerate(trend.columns)
    ]
