"""The overview page: the totals of some runs, their breakdown, their commonest failures, and plots."""

from collections import Counter
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Project
from approvals import overview, overview_charts
from approvals.stats import breakdown, downloads, figures
from approvals.stats.breakdown import MEASURES
from approvals.stats.figures import Figures
from approvals.stats.selection import Selection, period, stamp
from approvals.views import overview_scope
from approvals.views.overview_scope import Scope
from runs.core import run_filters, times
from runs.core.periods import DAY
from runs.selectors import costs, failures, run_list
from runs.web import parameters

GROUPS = ("model", "agent", "tool", "tag", "day")
ROWS, DAYS = 12, 31  # On a page of the breakdown.
_FAILURES = 5

Context = dict[str, Any]


class Row(NamedTuple):
    """Some figures, and the list's queries for the runs behind them."""

    figures: Figures
    runs: str
    failed: str
    asking: str
    own: str = ""  # The filters that tell it from the other rows.
    share: float = 0  # Its bar, in hundredths of the longest.


@page()
def overview_page(request: HttpRequest, who: Principal) -> HttpResponse:
    project, scope = who.project, overview_scope.scope_of(request, who.project, narrows=True)
    group = breakdown.checked(request.GET.get("group") or ("tag" if run_list.choices(project, "tag") else "model"))
    measure = parameters.choice(request.GET, "measure", tuple(MEASURES)) or "runs"
    number = parameters.number(request.GET, "page")
    chosen = scope.select(scope.given)
    behind = {"not_priced": costs.catch_up(chosen.runs, scope.seconds)}
    slowest, behind["not_timed"] = overview.slowest(chosen, scope.seconds)
    context = overview_scope.context(scope, [chosen], ("group", "measure"), behind) | {"chosen": chosen}
    if chosen.ids:
        reach = None if scope.is_whole else failures.REACH
        context |= _breakdown(scope, chosen, group, measure, number) | _outcomes(chosen) | _approvals(project, chosen)
        context |= {
            "total": row_of(chosen, figures.total(chosen.ids), {}),
            "failures": failures.groups(chosen.runs, limit=_FAILURES, reach=reach),
            "failure_query": chosen.query(),
            "filters": run_filters.parse(chosen.given, scope.now),
            "slowest": [(tool, chosen.query({"tool": [tool.tool]})) for tool in slowest],
            "longest": max((tool.slow for tool in slowest), default=0),
        }
    return render(request, "approvals/overview/page.html", context)


@page()
def sheet(request: HttpRequest, who: Principal) -> HttpResponse:
    return downloads.sheet(who.project, run_filters.given(request.GET), request.GET.get("group", ""))


def row_of(chosen: Selection, each: Figures, own: run_filters.Given) -> Row:
    queries = (chosen.query(own | more) for more in ({}, {"status": ["failed"]}, {"asked": ["any"]}))
    return Row(each, next(queries), next(queries), next(queries), urlencode(own, doseq=True, safe=":/"))


def _breakdown(scope: Scope, chosen: Selection, group: str, measure: str, number: int | None) -> Context:
    groups, value_of = breakdown.groups_of(chosen, group, measure), MEASURES[measure].of
    shown = Paginator(groups[::-1] if group == "day" else groups, DAYS if group == "day" else ROWS).get_page(number)
    highest = max((value_of(each) or 0 for each in groups), default=0) or 1
    rows = [
        row_of(chosen, each, breakdown.filters_of(chosen, group, each.key))._replace(
            share=round(100 * (value_of(each) or 0) / highest, 2)
        )
        for each in shown
    ]
    keys = overview.metadata_kinds(scope.project, run_list.MOST_CHOICES)
    return {
        "group": group,
        "group_name": group.removeprefix("metadata."),
        "groups": GROUPS,
        "metadata_keys": {kind: kind.removeprefix("metadata.") for kind in keys},
        "measure": measure,
        "measures": {name: each.title for name, each in MEASURES.items()},
        "measure_title": MEASURES[measure].title,
        "rows": rows,
        "days": overview_charts.on_a_calendar({row.figures.key or "": row for row in rows}) if group == "day" else [],
        "shown": shown,
        "overlaps": sum(each.runs for each in groups) > len(chosen.ids),
        "sheet_query": f"{run_filters.encode(scope.given)}&{urlencode({'group': group})}",
    }


def _outcomes(chosen: Selection) -> Context:
    start = times.micros(chosen.given["since"][0]) if "since" in chosen.given else chosen.first
    end = times.micros(chosen.given["until"][0]) if "until" in chosen.given else chosen.last + 1
    width = overview_charts.width_for(start, end)
    counts = overview.outcomes(chosen, start // width * width, width)
    plot, totals = overview_charts.by_outcome(counts, start, end), Counter[str]()
    for _, status, count in counts:
        totals[status] += count

    def query(status: str, within: run_filters.Given) -> str:
        """A status that the filters name may be narrower, as quiet is than running."""
        return chosen.query(within | {"status": chosen.given.get("status", [status])})

    return {
        "outcomes": [(each, totals[each], query(each, {})) for each in overview_charts.STACKED[::-1] if totals[each]],
        "plot": plot,
        "columns": [
            (
                stamp(column.start),
                [(each, query(each.label, period(column.start, column.end))) for each in column.segments],
            )
            for column in plot.columns
        ],
        "ticks": [start, plot.columns[len(plot.columns) // 2].start, end - 1],
        "tick_style": "minute" if end - start <= DAY else "day",
    }


def _approvals(project: Project, chosen: Selection) -> Context:
    requests, rejected = overview.requests(project, chosen), overview.most_rejected(project, chosen)
    waits = Counter(requests.waits)
    return {
        "requests": requests,
        "in_runs": urlencode({"runs": chosen.query()}),
        "waits": overview_charts.by_wait(requests.waits),
        "median_wait": overview.percentile(waits, 50) if waits else None,
        "long_wait": overview.percentile(waits, 95) if waits else None,
        "rejected": rejected,
        "most_asked": max((tool.asked for tool in rejected), default=0),
    }
