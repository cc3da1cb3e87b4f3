"""The route that lists failure groups."""

from django.http import HttpResponse
from ninja import P, Query, QueryEx, Router

from runs.api.search import Wanted
from runs.selectors import failures, run_list
from runs.selectors.runs import with_catching_up
from runs.web.auth import ApiRequest
from runs.web.paging import MAX_LIMIT, position_of, within_budget
from runs.web.replies import reply

router = Router(tags=["runs"])


@router.get("/failures")
def list_failures(
    request: ApiRequest, wanted: Query[Wanted], limit: QueryEx[int, P(ge=1)] = 100, cursor: str = ""
) -> HttpResponse:
    """The failure groups of all the runs that pass the filters, the commonest first."""
    wanted.refuse_others(request, "limit", "cursor")
    project, chosen, offset = request.auth.project, wanted.parsed(request), position_of(cursor) if cursor else 0
    chosen = run_list.look(project, chosen)
    runs = run_list.matching(project, chosen).filter(run_list.named(chosen.q))
    found = failures.groups(runs, limit=min(limit, MAX_LIMIT), offset=offset, reach=None)
    page = within_budget(group.as_json() for group in found.groups)
    following = offset + len(page) if len(page) < len(found.groups) else found.next
    listing = {"failures": page, "total": found.total, "next": following and str(following)}
    how_far = {"looked": chosen.looked.as_json()} if chosen.looked else {}
    return reply(with_catching_up(project, listing | how_far))
