"""Routes that list runs and search records."""

from django.http import HttpRequest, HttpResponse
from ninja import Field, P, Query, QueryEx, Router, Schema

from accounts import clock
from runs.core import run_filters, times
from runs.core.json.values import JsonObject
from runs.core.problems import Problem
from runs.core.state_search.looked import Looked
from runs.selectors import run_list
from runs.selectors.run_summaries import summaries_of
from runs.selectors.runs import get_run, with_catching_up
from runs.selectors.search import Hit, SearchCursor
from runs.selectors.search import page as search_page
from runs.web.auth import ApiRequest
from runs.web.paging import MAX_LIMIT, position_of, within_budget
from runs.web.replies import reply

router = Router(tags=["runs"])
_TIME = "RFC 3339, a date, epoch seconds, or an age such as 30m, 24h or 7d."
_POINTER = "A JSON Pointer, such as /order/status. The derived state is under /derived."


class Wanted(Schema):
    q: str = ""
    status: str = Field("", description=f"One of: {', '.join(run_filters.STATUS_CHOICES)}.")
    agent: str = ""
    tool: str = ""
    tag: str = Field("", description="Like agent, tool, model, without and metadata.KEY, it may be repeated.")
    model: str = ""
    without: str = Field("", description="Those with no agent, tool, tag, model or metadata.KEY.")
    asked: str = Field("", description="any for the runs that asked for an approval.")
    unpriced: str = Field("", description="any for the runs with a model call that has no price.")
    finding: str = Field("", description="A kind of finding, or any.")
    failure: str = Field("", description="The runs in the failure group with this id. It may be repeated.")
    failed_of: str = Field("", description="The runs that failed of the failure group with this id.")
    errors: str = Field("", description="any for the runs with an error at any step, however they ended, or none.")
    origin: str = Field("", description="The forks and child runs of this run.")
    since: str = Field("", description=f"Started then or later. {_TIME}")
    until: str = Field("", description=f"Started before then. {_TIME}")
    active_since: str = Field("", description=f"With an event then or later. {_TIME}")
    state_path: str = Field("", description=f"The final state has a value there. {_POINTER}")
    state_value: str = Field("", description='The value at state_path, as JSON: "refunded" with its quotes.')
    wrote: str = Field("", description=f"A step added, changed or removed the value there. {_POINTER}")

    @staticmethod
    def parsed(request: HttpRequest) -> run_filters.RunFilters:
        """Read from the query itself: a schema holds neither repeats nor the names of metadata keys."""
        return run_filters.parse(request.GET, times.micros(clock.now()))

    @staticmethod
    def refuse_others(request: HttpRequest, *own: str) -> None:
        """For a route that adds runs up, where a mistyped filter would pass unseen. `own` are its other parameters."""
        for name in request.GET:
            if not (name in own or run_filters.is_filter(name)):
                known = ", ".join([*own, *run_filters.NAMES])
                raise Problem("bad_parameter", f"There is no parameter {name[:60]!r}. Use: {known}, or metadata.KEY.")


@router.get("/runs")
def list_runs(
    request: ApiRequest, wanted: Query[Wanted], limit: QueryEx[int, P(ge=1)] = 100, cursor: str = ""
) -> HttpResponse:
    """The project's runs, newest first. `q` is looked for in their ids and names.

    With a filter on state, a page may be short, or empty, and still have a `next`.
    """
    project, chosen = request.auth.project, wanted.parsed(request)
    before = position_of(cursor) if cursor else run_list.NEWEST
    page = run_list.full_page(project, chosen, before, min(limit, MAX_LIMIT))
    runs = within_budget(profile.as_json() for profile in summaries_of(project, page.runs, chosen.now))
    following = page.runs[len(runs) - 1].pk if len(runs) < len(page.runs) else page.next
    listing = {"runs": runs, "next": following and str(following)} | _how_far(page.looked)
    return reply(with_catching_up(project, listing))


@router.get("/search")
def search(
    request: ApiRequest, wanted: Query[Wanted], run: str = "", limit: QueryEx[int, P(ge=1)] = 50, cursor: str = ""
) -> HttpResponse:
    """The records that hold every word of `q`, newest first. A page may be short, or empty, and still have a `next`."""
    project, chosen = request.auth.project, wanted.parsed(request)
    if not chosen.q:
        raise Problem("bad_parameter", "q is missing. Give the words to search for.")
    only = get_run(project, run) if run else None
    page = search_page(project, chosen, SearchCursor.parse(cursor), min(limit, MAX_LIMIT), run=only)
    listing = {"hits": [_hit(hit) for hit in page.hits], "next": page.next and str(page.next)} | _how_far(page.looked)
    return reply(with_catching_up(project, listing))


def _how_far(looked: Looked | None) -> JsonObject:
    """`next` says whether older runs are left."""
    return {"looked": {"runs": looked.tried, "unreadable": list(looked.unreadable)}} if looked else {}


def _hit(hit: Hit) -> JsonObject:
    return {
        "run": hit.run.slug,
        "name": str(hit.run),
        "seq": hit.record.seq,
        "type": hit.record.type,
        "actor": hit.record.actor,
        "snippet": "".join(piece.text for piece in hit.snippet),
    }
