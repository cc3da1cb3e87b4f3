"""The run list, and the search across runs."""

from typing import Any

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import get_script_prefix
from django.utils.module_loading import import_string
from django.views.decorators.vary import vary_on_headers

from accounts import clock
from accounts.access import Principal
from accounts.decorators import HtmxHttpRequest, page
from accounts.models import Project
from runs.core import run_filters, times
from runs.core.events.run_ids import RUN_ID
from runs.core.problems import Problem
from runs.core.run_filters import RunFilters
from runs.core.timeline.entries import EntryRow
from runs.models import Run
from runs.selectors import run_list, search
from runs.selectors.run_summaries import summaries_of
from runs.views import filter_menus, state_filters
from runs.web.paging import position_of

ROWS = 50
_ROWS_BESIDE_HITS = 8
_HITS = 30
_HITS_PER_RUN = 3

Context = dict[str, Any]


@page()
@vary_on_headers("HX-Request")
def run_list_page(request: HtmxHttpRequest, who: Principal) -> HttpResponse:
    now = times.micros(clock.now())
    query = {name: text for name in ("cursor", "after") if (text := request.GET.get(name, ""))}
    given = state_filters.with_quotes(run_filters.given(request.GET))
    try:
        context = _context(who.project, given, query, now)
    except Problem as problem:
        if request.htmx or problem.status != 422:
            raise
        context = _context(who.project, {}, {}, now) | {"query_error": problem}
    context |= state_filters.form(given)
    context["server"] = (settings.FOLDLINE_URL or request.build_absolute_uri(get_script_prefix())).rstrip("/")
    template = "runs/list/parts.html" if request.htmx else "runs/list/page.html"
    return render(request, template, context, status=422 if "query_error" in context else 200)


def _context(project: Project, kept: run_filters.Given, query: dict[str, str], now: int) -> Context:
    chosen = run_filters.parse(kept, now)
    context = filter_menus.context(project, kept, chosen)
    context |= {"is_paged": bool(query), "base_url": f"?{run_filters.encode(kept)}"}
    context["state_value"] = state_filters.reading_of(kept.get("state_value", [""])[0])
    context["overview_query"] = run_filters.encode(kept) or "window=all"
    # A search shows both runs and records at first. Its later pages go on with one or the other.
    if not (chosen.q and "after" in query):
        context |= _runs(project, chosen, query.get("cursor", ""))
    if chosen.q and "cursor" not in query:
        context |= _matching_records(project, chosen, query.get("after", ""))
    looks = filter(None, [context.get("looked"), context.get("looked_for_steps")])
    return context | {"unreadable": sorted({slug for looked in looks for slug in looked.unreadable})}


def _runs(project: Project, chosen: RunFilters, cursor: str) -> Context:
    limit = _ROWS_BESIDE_HITS if chosen.q and not cursor else ROWS
    page = import_string(settings.FOLDLINE_RUN_LIST)
    runs, following, looked = page(project, chosen, position_of(cursor) if cursor else run_list.NEWEST, limit)
    is_short = len(runs) < limit
    if not cursor and RUN_ID.fullmatch(chosen.q):  # A pasted id is found however old its run is.
        runs = list(dict.fromkeys([*run_list.with_id(project, chosen, chosen.q), *runs]))
    summaries = summaries_of(project, runs, chosen.now)
    return {"summaries": summaries, "older": following, "is_short": is_short, "looked": looked}


def _matching_records(project: Project, chosen: RunFilters, after: str) -> Context:
    found = search.page(project, chosen, search.SearchCursor.parse(after), _HITS, per_run=_HITS_PER_RUN)
    entries = search.entries_of(found.hits)
    groups: dict[Run, list[tuple[EntryRow, search.Hit]]] = {}
    for hit in found.hits:
        groups.setdefault(hit.run, []).insert(0, (entries[hit.run.pk, hit.record.seq], hit))
    shown = [(run, run_list.is_quiet(run, chosen.now), hits) for run, hits in groups.items()]
    context = {"is_searching": True, "groups": shown, "after": found.next, "hits_per_run": _HITS_PER_RUN}
    return context | {"looked_for_steps": found.looked}
