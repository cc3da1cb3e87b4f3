"""The HTTP API of approvals and steering."""

from itertools import accumulate
from typing import Annotated, Any, Literal

import msgspec
from django.db.models.functions import Length
from django.http import HttpResponse
from ninja import P, QueryEx, Router

from accounts import clock
from approvals import expectations, grant_list, grants, policies, reservations, selectors, services, voters
from approvals.core import expectation
from approvals.core.model import Approval
from approvals.core.request import Request
from runs.core import limits
from runs.core.json.pointers import MISSING
from runs.core.json.values import JsonObject
from runs.live import presence
from runs.selectors.costs import spending_of
from runs.selectors.runs import summary, with_catching_up
from runs.web import bodies
from runs.web.auth import ApiRequest
from runs.web.paging import page_of, within_budget
from runs.web.replies import reply

router = Router(tags=["approvals"])


class Ask(Request, kw_only=True):
    id: str
    actor: str | None = None
    correlation_id: str | None = None


class Decision(msgspec.Struct):
    decision: Literal["approve", "reject", "answer"]
    digest: str
    reason: str | None = None
    args: Any = None
    halt: bool | None = False
    answer: Any = None
    grant: Any = None
    over_limits: list[str] | None = None


class Claim(msgspec.Struct):
    claimant: Annotated[str, msgspec.Meta(min_length=1, max_length=1000)]
    args: Any = None


class Withdrawal(msgspec.Struct):
    reason: str | None = None


class Control(msgspec.Struct):
    action: Literal["pause", "resume", "halt", "revert", "note"]
    reason: str | None = None
    to: int | None = None


def _as_json(request: ApiRequest, approvals: list[Approval], *, is_deciding: bool = False) -> list[JsonObject]:
    project, now = request.auth.project, clock.now()
    expected = expectations.of_all(project, approvals, now, is_deciding=is_deciding)
    given = [
        approval.as_json(now) | expectation.as_json(each)
        for approval, each in zip(voters.all_counted(project, approvals), expected, strict=True)
    ]
    if pending := [place for place, each in enumerate(given) if each["status"] == "pending"]:
        totals = reservations.of_pending(project, policies.in_force(project), [approvals[n] for n in pending], now)
        for place, standings in zip(pending, totals, strict=True):  # As they are now, like the card's.
            given[place]["over_limits"] = [each.limit.name for each in standings if each.is_over]
    return given


def _give(request: ApiRequest, approval: Approval, *, is_deciding: bool = False) -> HttpResponse:
    return reply(_as_json(request, [approval], is_deciding=is_deciding)[0])


@router.get("/approvals")
def list_approvals(
    request: ApiRequest, status: str = "", outcome: str = "", limit: QueryEx[int, P(ge=1)] = 100, cursor: str = ""
) -> HttpResponse:
    """The project's approvals, newest first."""
    wanted = selectors.approvals_of(request.auth.project, status, outcome)
    sized, following = page_of(wanted.only("pk").annotate(size=Length("document")), cursor, limit)
    before = accumulate((vars(row)["size"] for row in sized), initial=0)
    fitting = [row.pk for row, size in zip(sized, before, strict=False) if size <= limits.PAGE_BYTES]
    rows = list(wanted.filter(pk__in=fitting).order_by("-pk"))
    page = within_budget(_as_json(request, [row.approval for row in rows]))
    if len(page) < len(rows):
        following = str(rows[len(page) - 1].pk)
    elif len(fitting) < len(sized):
        following = str(fitting[-1])
    listing = {"approvals": page, "next": following}
    return reply(with_catching_up(request.auth.project, listing))


@router.post("/runs/{run}/approvals", openapi_extra=bodies.describe(Ask))
def ask(request: ApiRequest, run: str) -> HttpResponse:
    """Ask for approval, or ask a question. Asking again with the same id and content gives the same approval."""
    request.auth.require_write()
    return _give(request, services.ask(request.auth, run, bodies.json_body(request, exact=("id",))))


@router.get("/runs/{run}/approvals/{approval}")
def read_approval(
    request: ApiRequest,
    run: str,
    approval: str,
    wait: QueryEx[float, P(ge=0, description="Seconds to wait while it is pending, 60 at most.")] = 0,
) -> HttpResponse:
    found = selectors.get_approval(request.auth.project, run, approval)
    with presence.listening(request.auth, run, approval):
        return _give(request, found)


@router.post("/runs/{run}/approvals/{approval}/decision", openapi_extra=bodies.describe(Decision))
def decide(request: ApiRequest, run: str, approval: str) -> HttpResponse:
    """Approve, edit and approve, reject, or answer a question. It takes a personal key."""
    request.auth.require("approver")
    fields = bodies.json_body(request, exact=("args", "answer"))
    body = bodies.convert(fields, Decision)
    extras = {name: value for name, value in fields.items() if name not in Decision.__struct_fields__}
    decided = services.decide(
        request.auth,
        run,
        approval,
        approves=body.decision != "reject",
        digest=body.digest,
        reason=body.reason or "",
        args=body.args,
        halt=bool(body.halt),
        extras=extras,
        answer=body.answer if body.decision == "answer" else MISSING,
        grant=body.grant,
        over_limits=body.over_limits,
    )
    return _give(request, decided, is_deciding=True)


@router.post("/runs/{run}/approvals/{approval}/claim", openapi_extra=bodies.describe(Claim))
def claim(request: ApiRequest, run: str, approval: str) -> HttpResponse:
    """Take the one right to execute."""
    request.auth.require_write()
    body = bodies.convert(bodies.json_body(request, exact=("args",)), Claim)
    return _give(request, services.claim(request.auth, run, approval, claimant=body.claimant, args=body.args))


@router.post("/runs/{run}/approvals/{approval}/cancel", openapi_extra=bodies.describe(Withdrawal))
def cancel(request: ApiRequest, run: str, approval: str) -> HttpResponse:
    request.auth.require_write()
    body = bodies.convert(bodies.json_body(request), Withdrawal)
    return _give(request, services.cancel(request.auth, run, approval, reason=body.reason or ""))


@router.post("/runs/{run}/wake")
def wake(request: ApiRequest, run: str) -> HttpResponse:
    """Send the callback of the run's latest closed request again."""
    woken = services.wake(request.auth, run)
    return reply(summary(woken, spending_of(woken, seconds=0)))


@router.get("/grants")
def list_grants(
    request: ApiRequest, status: str = "", limit: QueryEx[int, P(ge=1)] = 100, cursor: str = ""
) -> HttpResponse:
    """The project's grants, newest first."""
    listed, following = grant_list.page(request.auth.project, status, cursor, limit)
    return reply({"grants": [each.as_json() for each in listed], "next": following})


@router.post("/grants/{grant}/revoke")
def revoke_grant(request: ApiRequest, grant: str) -> HttpResponse:
    """End a grant. It takes a personal key."""
    return reply(grant_list.described(request.auth.project, [grants.revoke(request.auth, grant)])[0].as_json())


@router.post("/runs/{run}/control", openapi_extra=bodies.describe(Control))
def control(request: ApiRequest, run: str) -> HttpResponse:
    """Pause, resume, halt, revert or add a note. It takes a personal key."""
    request.auth.require("approver")
    body = bodies.convert(bodies.json_body(request), Control)
    steered = services.steer(request.auth, run, action=body.action, reason=body.reason or "", to=body.to)
    return reply(summary(steered, spending_of(steered, seconds=0)))  # A halt does not wait for pricing.
