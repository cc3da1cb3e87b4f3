"""Grants: a person's approval that also stands for later requests which are exactly the same."""

from datetime import datetime, timedelta
from typing import NamedTuple

from approvals.core import people
from approvals.core.durations import seconds_of
from approvals.core.model import Approval
from approvals.core.people import Person
from runs.core.json.values import Json, JsonObject, fingerprint
from runs.core.problems import Problem

SCOPES = ("run", "key")
STATUSES = ("active", "revoked", "used", "expired")
_MOST_TIMES = 1_000_000


class Offer(NamedTuple):
    """What a person gives with a decision."""

    id: str
    scope: str
    seconds: float
    times: int | None  # How many later requests it covers. None for any number.

    def as_json(self) -> JsonObject:
        return {"id": self.id, "scope": self.scope, "for": self.seconds, "times": self.times}


class Grant(NamedTuple):
    id: str
    signature: str
    scope: str
    run: str
    given_by: str
    given_at: datetime
    expires_at: datetime
    times: int | None = None
    used: int = 0
    is_revoked: bool = False
    standing_in_for: str | None = None  # For whom its giver decides the request that it is about to approve.

    def ends_at(self, longest: float) -> datetime:
        """A policy that has become stricter since also shortens it."""
        return min(self.expires_at, self.given_at + timedelta(seconds=longest))

    def status_at(self, now: datetime, longest: float) -> str:
        if self.is_revoked:
            return "revoked"
        if self.times is not None and self.used >= self.times:
            return "used"
        return "expired" if now >= self.ends_at(longest) else "active"


def offer_of(given: Json, id: str, longest: float) -> Offer:
    """Read a decision's `grant`. One that is asked for longer than the policy allows is cut to that."""
    if not isinstance(given, dict) or not given.keys() <= {"scope", "for", "times"} or given.get("scope") not in SCOPES:
        raise _bad('takes a "scope", which is "run" or "key", and optionally "for" and "times".')
    if (times := given.get("times")) is not None and (type(times) is not int or not 1 <= times <= _MOST_TIMES):
        raise _bad(f'needs "times" to be a whole number from 1 to {_MOST_TIMES:,}.')
    if not longest:
        raise Problem("not_grantable", "This project's policy allows no grants. Approve it without one.")
    try:
        seconds = longest if given.get("for") is None else seconds_of(given["for"])
    except ValueError as cause:
        raise _bad(f'has a "for" that {cause}') from None
    return Offer(id, given["scope"], min(seconds, longest), times)


def _bad(cause: str) -> Problem:
    return Problem("bad_body", f"A grant {cause}")


def signature_of(approval: Approval) -> str:
    """Equal for two requests only if one grant may cover both: the same key, action, facts and terms."""
    terms = approval.terms
    asked = [approval.requested_by, approval.context_hash, approval.args, approval.dependency_hashes]
    return fingerprint([*asked, terms.rule, terms.group, terms.risk])


def why_not_grantable(approval: Approval) -> str | None:
    """Why no grant may be given with this request, or cover it."""
    request, terms = approval.request, approval.terms
    causes = {
        "is a question": request.is_question,
        "carries a change": request.change is not None,
        "is not one that a person is asked about": terms.action != "review",
        "is high risk": terms.risk == "high",
        "needs several approvers": terms.approvers > 1,
        "is over a limit": terms.over,
        "repeats a step that may already have had its effect": approval.repeats_doubt,
    }
    return next((f"This request {cause}." for cause, holds in causes.items() if holds), None)


def why_cannot_give(approval: Approval, person: Person) -> str | None:
    is_entitled = people.may_give_grant(approval, person)
    return why_not_grantable(approval) or (
        None if is_entitled else "You could not decide the same request when it is made."
    )


def covers(grant: Grant, approval: Approval, giver: Person | None, now: datetime, longest: float) -> bool:
    """Whether a grant approves a new request. `giver` is None if they are no longer an approver."""
    return (
        grant.status_at(now, longest) == "active"
        and grant.signature == signature_of(approval)
        and (grant.scope == "key" or grant.run == approval.run)
        and why_not_grantable(approval) is None
        and giver is not None
        and people.may_give_grant(approval, giver)
    )
