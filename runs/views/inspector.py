"""The run page. One URL gives the whole page, or to htmx only the parts that change."""

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import render
from django.views.decorators.vary import vary_on_headers

from accounts import clock
from accounts.access import Principal
from accounts.decorators import HtmxHttpRequest, page
from runs.core import times
from runs.core.problems import Problem, not_found
from runs.core.timeline import opening
from runs.display import charts, values
from runs.models import Run
from runs.selectors import derived_page, run_view, steps, timeline
from runs.selectors.costs import spending_of
from runs.selectors.run_list import is_quiet
from runs.selectors.runs import check_seq, get_run, import_warnings, runs_named
from runs.views import folding_time, tabs, timeline_pane
from runs.views.run_query import RunQuery, state_pointer
from runs.views.selected import Context, SelectedRecord
from runs.web import parameters

_MAX_RELATIVES = 50
_TABS_OF_A_STEP = ("", "step", "event")


@page()
@vary_on_headers("HX-Request", "X-Keep-Detail")
def run_page(request: HtmxHttpRequest, who: Principal, run: str) -> HttpResponse:
    stored, query_error = get_run(who.project, run), None
    try:
        query = RunQuery.read(request.GET, stored)
    except Problem as problem:
        if request.htmx:
            raise
        # The run exists, so show its end, under a notice of what was wrong with the URL.
        query, query_error = RunQuery.read(QueryDict(), stored), problem
    telling = _telling_step(stored, query)
    at = telling or check_seq(stored, query.at)
    facets = timeline.facets_of(stored)
    derived = derived_page.read(stored, folding_time.seconds(request), facets["tool"])
    selected = SelectedRecord(stored, query, at, steps.entry_at(stored, at), derived)
    tab = query.tab or ("step" if telling else _default_tab(selected))
    context = {"run": stored, "query": query, "at": at, "entry": selected.entry, "facets": facets, "tab": tab}
    context |= _header(stored, facets["link"]) | timeline_pane.context(selected, tab, facets["agent"])
    context |= {"derived": derived, "marks": charts.scrubber_paths(stored.minimap, stored.last_seq, derived.minimap())}
    if not (request.htmx and request.headers.get("X-Keep-Detail")):
        context["detail"] = tabs.CONTEXTS[tab](selected)
    template = "runs/inspector/parts.html" if request.htmx else "runs/inspector/page.html"
    return render(
        request, template, context | {"query_error": query_error}, status=query_error.status if query_error else 200
    )


def _telling_step(run: Run, query: RunQuery) -> int | None:
    """The step to show in place of the last record. The page still follows the end, and moves on if the run does."""
    is_chosen = query.at is not None or query.start is not None or query.path or query.filters.dialogue
    if is_chosen or query.tab not in _TABS_OF_A_STEP or run.status not in ("failed", "waiting"):
        return None
    return opening.telling_step(run.status, timeline.last_rows(run))


def _default_tab(selected: SelectedRecord) -> str:
    """The tab when the URL names none: a run opens on what tells most, and a link to a record on that record."""
    query = selected.query
    if query.path:
        return "state"
    if query.filters.dialogue and query.start is None:
        return "messages"
    if query.at is not None or query.start is not None or selected.entry is None:
        return "step"
    run, has_ended = selected.run, selected.run.status == "completed"
    state = selected.state if run.state_seq else {}
    reduced = selected.derived.reduced(selected.derived_state) if selected.derived.reducers.reducers else None
    messages = selected.entry.messages
    return opening.telling_tab(opening.Contents(state, messages, run.calls, bool(run.via), has_ended, reduced))


def _header(run: Run, links: list[str]) -> Context:
    origins = {slug: role for slug, role in ((run.parent, "Child of"), (run.forked_from, "Forked from")) if slug}
    known = runs_named(run.project, [*origins, *links])
    children = timeline.children_of(run, _MAX_RELATIVES)
    linked = [other for slug, other in known.items() if slug not in origins and other not in children]
    return {
        "trouble": timeline.trouble_of(run),
        "origins": [(role, slug, known.get(slug)) for slug, role in origins.items()],
        "relatives": children + linked[:_MAX_RELATIVES],
        "is_quiet": is_quiet(run, times.micros(clock.now())),
        "import_warnings": import_warnings(run),
        "finding_count": run.findings.count(),
        "elapsed": run.last_time - run.first_time,
        "tokens": run.input_tokens + run.output_tokens,
        "spending": spending_of(run),
    }


@page()
def branch(request: HttpRequest, who: Principal, run: str) -> HttpResponse:
    """More of a tree on the State tab. It takes the page's own query, so that its links keep the filters."""
    stored, given = get_run(who.project, run), request.GET
    query, path = RunQuery.read(given, stored), state_pointer(given, "branch") or "/state"
    at = check_seq(stored, query.at)
    selected = SelectedRecord(stored, query, at, None, derived_page.Derived(stored))
    value = run_view.value_at(stored, at, path)
    if not values.is_branch(value):
        raise not_found(f"The state at step {at} has no object or list at {path[:200]!r}.")
    start, end = parameters.number(given, "start") or 0, parameters.number(given, "end") or len(value)
    return HttpResponse(tabs.state.tree_of(selected).render_more(value, path, start, end))
