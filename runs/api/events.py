"""Routes that write to a run, and the one that reads its records back."""

from typing import Any

import msgspec
from django.http import HttpResponse
from ninja import P, Query, QueryEx, Router

from runs import batches, forks
from runs.core import limits
from runs.core.events.event import Event
from runs.core.events.run_ids import check_run_id
from runs.selectors.records import page_after
from runs.selectors.runs import get_run, get_stored_run, summary
from runs.web import bodies
from runs.web.auth import ApiRequest
from runs.web.paging import within_budget
from runs.web.replies import reply

router = Router(tags=["runs"])


@router.post("/runs/{run}/events", openapi_extra=bodies.describe(Event))
def append_events(request: ApiRequest, run: str, expect_seq: Query[int | None] = None) -> HttpResponse:
    """Append one event, an array or JSON Lines, all or nothing."""
    who = request.auth
    who.require_write()
    counts, stored = batches.append(who.project, check_run_id(run), bodies.raw_body(request), who.by, expect_seq)
    position = {"last_seq": stored.last_seq, "state_seq": stored.state_seq, "control": stored.control}
    return reply(counts._asdict() | position)


@router.get("/runs/{run}/events")
def list_events(
    request: ApiRequest,
    run: str,
    after: QueryEx[int, P(ge=0)] = 0,
    limit: QueryEx[int, P(ge=1)] = 1000,
    wait: QueryEx[float, P(ge=0, description="Seconds to wait for a new record, 60 at most.")] = 0,
) -> HttpResponse:
    """The records after a seq, each with its hash. A page ends early at 10,000 records or 16 MiB."""
    stored = get_stored_run(request.auth.project, run)
    page = within_budget(map(msgspec.Raw, page_after(stored, after, min(limit, 10_000), limits.PAGE_BYTES)))
    end = after + len(page)
    return reply({"events": page, "last_seq": stored.last_seq} | ({"next": end} if end < stored.last_seq else {}))


class Fork(msgspec.Struct, forbid_unknown_fields=True):
    at: int | None = None
    run: str | None = None
    change: dict[str, Any] | None = None


@router.post("/runs/{run}/fork", openapi_extra=bodies.describe(Fork))
def fork_run(request: ApiRequest, run: str) -> HttpResponse:
    """Make a new run from this one's first records."""
    who = request.auth
    who.require_write()
    source, body = get_run(who.project, run), bodies.convert(bodies.json_body(request), Fork)
    return reply(summary(forks.fork(source, at=body.at, slug=body.run, change=body.change, by=who.by)))
