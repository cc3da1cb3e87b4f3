"""Routes that add runs up."""

from django.http import HttpResponse
from ninja import P, Query, QueryEx, Router

from accounts import clock
from approvals.stats import breakdown, comparison, downloads, figures
from approvals.stats.selection import Selection, runs_with, select
from runs.api.search import Wanted
from runs.core import run_filters, times
from runs.core.json.values import JsonObject
from runs.core.problems import Problem
from runs.selectors import costs
from runs.selectors.runs import with_catching_up
from runs.web.auth import ApiRequest
from runs.web.paging import MAX_LIMIT, position_of, within_budget
from runs.web.replies import reply

router = Router(tags=["stats"])


@router.get("/stats")
def stats(
    request: ApiRequest,
    wanted: Query[Wanted],
    group: str = "",
    limit: QueryEx[int, P(ge=1)] = MAX_LIMIT,
    cursor: str = "",
) -> HttpResponse:
    """The figures of all runs that pass the filters, by `group`: model, agent, tool, tag, day or metadata.KEY."""
    wanted.refuse_others(request, "group", "limit", "cursor")
    project, group, start = request.auth.project, breakdown.checked(group), position_of(cursor) if cursor else 0
    chosen = select(project, run_filters.given(request.GET), times.micros(clock.now()))
    not_priced = costs.catch_up(chosen.runs, downloads.PRICING_SECONDS)
    found = breakdown.groups_of(chosen, group)
    groups = within_budget(breakdown.as_json(chosen, group, each) for each in found[start:][: min(limit, MAX_LIMIT)])
    listing = {
        "group": group,
        "groups": groups,
        "next": str(end) if (end := start + len(groups)) < len(found) else None,
        "total": _set(chosen, figures.total(chosen.ids)),
    }
    return reply(with_catching_up(project, listing | _how_far(chosen) | _pricing(not_priced)))


@router.get("/stats.csv")
def stats_sheet(request: ApiRequest, wanted: Query[Wanted], group: str = "") -> HttpResponse:
    """The same groups, all of them, as CSV."""
    wanted.refuse_others(request, "group")
    return downloads.sheet(request.auth.project, run_filters.given(request.GET), group)


@router.get("/stats/compare")
def compare(request: ApiRequest, wanted: Query[Wanted], a: str = "", b: str = "") -> HttpResponse:
    """Two sets of runs side by side. `a` and `b` each hold a query of `/runs`, such as tag=v1. Others apply to both."""
    wanted.refuse_others(request, "a", "b")
    if not (a.strip() or b.strip()):
        raise Problem("bad_parameter", "Give the filters of each set, as in a=tag=prompt-v1&b=tag=prompt-v2.")
    project, common, now = request.auth.project, run_filters.given(request.GET), wanted.parsed(request).now
    sides = [comparison.side_of(name, text, common, now) for name, text in (("a", a), ("b", b))]
    first, second = (select(project, side, now) for side in sides)
    not_priced = costs.catch_up(runs_with(first.ids + second.ids), downloads.PRICING_SECONDS)
    found = comparison.compare(first, second)
    listing = {
        "a": _set(first, found.totals[0]),
        "b": _set(second, found.totals[1]),
        "shared": found.shared,
        "overlap": found.overlap or None,
        "whole_runs": found.whole_runs or None,
        **{name: [each.as_json() for each in getattr(found, name)] for name in ("measures", "failures", "tools")},
        "not_compared": found.not_compared,
    }
    return reply(with_catching_up(project, listing | _pricing(not_priced)))


def _set(chosen: Selection, total: figures.Figures) -> JsonObject:
    return total.as_json() | {"filter": chosen.query()} | _how_far(chosen)


def _how_far(chosen: Selection) -> JsonObject:
    return {"looked": chosen.looked.as_json()} if chosen.looked else {}


def _pricing(runs: int) -> JsonObject:
    return {"not_priced_yet": runs} if runs else {}
