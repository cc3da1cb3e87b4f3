"""Who may do what to an approval, and which events follow. No database and no clock: the time is an argument."""

import hashlib
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from approvals.core import grants, model, near_misses, people, questions
from approvals.core.grants import Grant, Offer
from approvals.core.model import Approval
from approvals.core.people import Person
from approvals.core.policy import strictest
from approvals.core.request import hashes_at
from approvals.core.terms import Terms
from runs.core.events.event import Event
from runs.core.fold.outcomes import NOT_RUN, UNCLAIMED
from runs.core.json import pointers
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, JsonObject, same
from runs.core.problems import Problem, conflict, forbidden

SYSTEM = "system"
_STRICTER = "The policy has become stricter for this request."


class Verdict(NamedTuple):
    """Events to append, each with who it is by. The error is raised once they are stored."""

    events: Sequence[tuple[Event, str]] = ()
    error: Problem | None = None


class Answer(NamedTuple):
    person: Person
    approves: bool
    digest: str
    reason: str = ""
    args: Json = None  # Not None for an edit.
    extras: JsonObject | None = None  # Fields that a decision does not take.
    reply: Json = MISSING  # What answers a question. It goes with `approves`.
    offer: Offer | None = None
    channel: str | None = None
    over_limits: Collection[str] | None = None  # Those that the person was shown. By default, as when it was asked.
    is_trial: bool = False  # Only to see what would come of it.


# What today's policy says of this request with these arguments.
PolicyCheck = Callable[[Json], Terms]


def _event(approval: Approval, name: str, change: JsonObject | None = None, **data: Any) -> Event:
    data = {"approval": approval.id, "tool": approval.request.tool, **data}
    return Event(type=f"approval.{name}", data={k: v for k, v in data.items() if v is not None}, change=change)


def close(approval: Approval, name: str, reason: str, by: str = SYSTEM) -> tuple[Event, str]:
    return _event(approval, name, reason=reason), by


def _decision(approval: Approval, name: str, reason: str, **data: Any) -> Event:
    """The event for a vote or a decision. It repeats the card, so that the log alone shows what was agreed to."""
    terms = approval.terms
    shown = {"args": approval.args, "digest": approval.digest, "changes": approval.changes or None}
    shown["question"] = approval.request.question if approval.request.is_question else None
    under = {"rule": terms.rule, "policy_version": terms.version}
    change = approval.request.change if name == "approved" else None
    return _event(approval, name, change, reason=reason or None, **shown, **under, **data)


def _by_person(approval: Approval, name: str, answer: Answer, seat: str | None, /, **data: Any) -> Verdict:
    by = answer.person.by
    whose = {"standing_in_for": None if seat == by else seat, "channel": answer.channel}
    return Verdict([(_decision(approval, name, answer.reason, **whose, **data), by)])


def on_request(approval: Approval, *, is_halted: bool, grant: Grant | None = None) -> Verdict:
    """What happens to a new request before any person sees it. `grant` is one that `grants.covers` it."""
    terms, by = approval.terms, f"policy:{approval.terms.rule}"
    if is_halted:
        return Verdict([close(approval, "cancelled", "The run is halted.")])
    if terms.action == "review" and grant:
        reason = f"Covered by a grant that {grant.given_by.removeprefix('user:')} gave."
        named: JsonObject = {"voters": [grant.given_by], "grant": {"id": grant.id, "by": grant.given_by}}
        named |= {"standing_in_for": grant.standing_in_for}
        return Verdict([(_decision(approval, "approved", reason, **named), f"grant:{grant.id}")])
    if terms.action == "review":
        return Verdict()
    if terms.action == "deny":
        kind = "limit" if terms.is_denied_by_limit else "rule"
        reason = " ".join(filter(None, [f"Denied by the {kind} {terms.rule!r}.", terms.notes]))
        return Verdict([(_decision(approval, "rejected", reason), by)])
    if approval.failure:
        return Verdict([(_decision(approval, "rejected", f"Its change does not apply: {approval.failure}."), by)])
    return Verdict([(_decision(approval, "approved", f"Allowed by the rule {terms.rule!r}.", voters=[]), by)])


def on_time(approval: Approval, now: datetime) -> Verdict:
    if approval.status == "pending" and now >= approval.expires_at:
        return Verdict([close(approval, "expired", "Nobody decided in time.")])
    if approval.status == "pending" and approval.escalates_at and now >= approval.escalates_at:
        return Verdict(
            [(_event(approval, "escalated", rule=approval.terms.rule, to=approval.terms.escalate_to), SYSTEM)]
        )
    return Verdict()


def decide(approval: Approval, answer: Answer, now: datetime, policy_check: PolicyCheck) -> Verdict:
    """Apply one person's answer to an approval whose votes are `counted`."""
    if approval.status_at(now) == "expired":
        expired = conflict("expired", "This request has expired. The agent has to ask again.")
        return Verdict(on_time(approval, now).events, expired)
    if approval.status != "pending":
        code = "expired" if now >= approval.expires_at else "already_decided"
        return Verdict(error=conflict(code, _how_it_ended(approval)))
    if barred := people.why_cannot_decide(approval, answer.person):
        return Verdict(error=barred)
    if answer.digest != approval.digest:
        return Verdict(error=conflict("stale", "The request changed after you read it. Read it again, then decide."))
    if not answer.approves:
        return _by_person(approval, "rejected", answer, people.seats_of(approval, answer.person)[0])
    if approval.request.is_question or answer.reply is not MISSING:
        return _reply(approval, answer)
    if near_miss := near_misses.first_in(answer.extras or {}, approval, answer.args):
        return Verdict(error=near_miss)
    if answer.args is not None and not same(answer.args, approval.args):
        return _edit(approval, answer, now, policy_check)
    if approval.failure:
        detail = f"Its change does not apply: {approval.failure}. It can only be rejected."
        return Verdict(error=conflict("change_failed", detail))
    if answer.person.by in approval.votes:
        return Verdict()  # A double click is still one vote.
    today = policy_check(approval.args)
    if today.is_denied_by_limit:
        return Verdict(error=forbidden("denied", f"{today.over_note} Reject it, or edit it to fit."))
    # A change takes effect on approval, with no claim at which a stricter policy could stop it.
    if approval.request.change:
        if _has_tightened(approval, today, approval.needed):
            return _stale(approval, _STRICTER)
        # Under the same policy it can come to write other paths. Masked values would mislead the check.
        is_masked = any(pointers.within(each, part) for each in approval.masked for part in ("/args", "/change"))
        if not is_masked and _asks_more(today, approval, approval.needed):
            return _stale(approval, "The state has moved, and the change now falls under a stricter rule.")
    voters = [*approval.votes, answer.person.by]
    return _unseen_limits(answer, today, approval.terms.over or ()) or _vote(approval, answer, voters, today)


def _reply(approval: Approval, answer: Answer) -> Verdict:
    """Answer a question. That closes it, and gives no right to run anything."""
    if not approval.request.is_question:
        return Verdict(error=Problem("bad_body", "This request is not a question. Approve it or reject it."))
    if answer.reply is MISSING or answer.args is not None or answer.offer:
        return Verdict(error=Problem("bad_body", 'This is a question. Send "decision": "answer" and the "answer".'))
    try:
        questions.check_answer(approval.request.schema, answer.reply)
    except Problem as problem:
        return Verdict(error=problem)
    return _by_person(approval, "answered", answer, answer.person.by, answer=answer.reply)


def _unseen_limits(answer: Answer, today: Terms, as_asked: Collection[str] = ()) -> Verdict | None:
    """A total moves while a request waits, and is in no digest. So a decision says which limits it goes over."""
    shown = as_asked if answer.over_limits is None else answer.over_limits
    if answer.is_trial or set(today.over or ()) <= set(shown):
        return None
    advice = "To allow that, approve it on its own card, or name the limit in the API's over_limits."
    detail = f"It would go over a limit. {today.over_note} {advice}"
    return Verdict(error=conflict("over_limit", detail))


def _vote(approval: Approval, answer: Answer, voters: list[str], today: Terms, **data: Any) -> Verdict:
    # With no voters, an edit has put it out of its editor's reach. One that a rule allows asks for no group.
    seat = people.free_seat(approval, answer.person) if voters and approval.needed else answer.person.by
    if seat is None:
        detail = "You and your stand-in, or the person whom you stand in for, are one vote. It has been cast."
        return Verdict(error=conflict("already_voted", detail))
    name = "approved" if voters and len(voters) >= approval.needed else "voted"
    if answer.offer and (cause := grants.why_cannot_give(approval, answer.person)):
        return Verdict(error=Problem("not_grantable", f"{cause} Decide it without a grant."))
    given = answer.offer and answer.offer.as_json()
    over = {"over_limits": today.over and list(today.over), "over_note": today.over_note}
    return _by_person(approval, name, answer, seat, voters=voters, gave_grant=given, **over, **data)


def _edit(approval: Approval, answer: Answer, now: datetime, policy_check: PolicyCheck) -> Verdict:
    if approval.request.change:
        detail = "A request that carries a change cannot be edited. Reject it, and say what to ask instead."
        return Verdict(error=Problem("not_editable", detail))
    if isinstance(approval.args, dict) and not isinstance(answer.args, dict):
        return Verdict(error=Problem("bad_args", "The edited arguments must be a JSON object."))
    masked = [pointer.removeprefix("/args") for pointer in approval.masked if pointers.within(pointer, "/args")]
    for pointer in masked:
        if not same(pointers.resolve(answer.args, pointer), pointers.resolve(approval.args, pointer)):
            return Verdict(error=Problem("not_editable", f"The value at {pointer} is masked. Leave it as it is."))
    # The policy cannot see behind a mask now, so there it may only tighten.
    terms = strictest(policy_check(answer.args), approval.terms) if masked else policy_check(answer.args)
    if terms.is_denied_by_limit:
        return Verdict(error=forbidden("denied", terms.over_note or ""))
    if terms.action == "deny":
        return Verdict(error=forbidden("denied", f"The rule {terms.rule!r} denies the edited arguments."))
    changed = model.edited(approval, answer.args, terms, now)
    voters = [] if terms.action == "review" and people.why_cannot_decide(changed, answer.person) else [answer.person.by]
    edit = {"before": approval.args, "policy": terms.as_json()}
    return _unseen_limits(answer, terms) or _vote(changed, answer, voters, terms, edit=edit)


def _has_tightened(approval: Approval, today: Terms, voters: int) -> bool:
    """Under the same policy, limits and run, a difference can only come from a value that is masked by now."""
    then = approval.terms
    if (today.version, today.succeeded) == (then.version, then.succeeded) and not today.over:
        return False
    is_other_rule = today.action == "review" and (today.rule, today.risk) != (then.rule, then.risk)
    return _asks_more(today, approval, voters) or bool(approval.grant and (today.over or is_other_rule))


def _asks_more(today: Terms, approval: Approval, voters: int) -> bool:
    if today.action == "allow":
        return False
    return today.action == "deny" or today.approvers > voters or today.group not in (None, approval.terms.group)


def _stale(approval: Approval, reason: str) -> Verdict:
    return Verdict([close(approval, "stale", reason)], conflict("stale", f"{reason} The agent has to ask again."))


def _how_it_ended(approval: Approval) -> str:
    if approval.status in ("approved", "rejected", "answered"):
        return f"This request was already {approval.status} by {approval.decided_by}."
    return f"This request is {approval.status}. {approval.reason or ''}".strip()


class Claim(NamedTuple):
    by: str
    claimant: str
    args: Json = None  # With their secrets, if the caller sent them.
    args_match: bool = True


def claim(
    approval: Approval,
    attempt: Claim,
    now: datetime,
    control: str,
    state: Callable[[], Json],
    policy_check: PolicyCheck,
    *,
    was_refused: bool = False,
) -> Verdict:
    """Grant the one right to execute. With `was_refused`, the log has a refusal since the run was last resumed."""
    claimant = hashlib.sha256(attempt.claimant.encode()).hexdigest()
    if attempt.by != approval.requested_by:
        return Verdict(error=_not_the_asker("claim"))
    if approval.claimant not in (None, claimant):
        return Verdict(error=conflict("already_claimed", "Another attempt has claimed this approval. Do not run it."))
    if (status := approval.status_at(now)) != "approved":
        code = status if status in ("expired", "stale") else "not_approved"
        events = on_time(approval, now).events if status == "expired" else ()
        return Verdict(events, conflict(code, f"This request is {status}. Do not run it."))
    if not attempt.args_match:
        return Verdict(error=conflict("mismatch", "These are not the approved arguments. Claim with its `args`."))
    if approval.claimant:
        return Verdict()  # The same attempt, whose first reply was lost.
    if now >= approval.expires_at:
        reason = "It was not claimed in time."
        return Verdict([close(approval, "expired", reason)], conflict("expired", f"{reason} Ask again."))
    if control != "continue":
        held = "paused" if control == "pause" else "halted"
        # The log keeps the refusal, once, so that a call which runs all the same is known for what it is.
        events = [] if was_refused else [(_event(approval, "claim_refused", reason=f"The run is {held}."), SYSTEM)]
        return Verdict(events, conflict(held, f"The run is {held}. Claim again once a person has resumed it."))
    current = hashes_at(list(approval.dependency_hashes), state()) if approval.dependency_hashes else {}
    if moved := [path or "the state" for path in current if current[path] != approval.dependency_hashes[path]]:
        return _stale(approval, f"{', '.join(moved[:5])} changed after the approval.")
    today = policy_check(approval.args if attempt.args is None else attempt.args)
    if _has_tightened(approval, today, len(approval.votes)):
        return _stale(approval, today.over_note or _STRICTER)
    return Verdict([(_event(approval, "claimed", claimant=claimant, digest=approval.digest), attempt.by)])


def cancel(approval: Approval, by: str, reason: str, now: datetime) -> Verdict:
    """Withdraw a request that is pending, or approved and not yet claimed."""
    if by != approval.requested_by:
        return Verdict(error=_not_the_asker("cancel"))
    if approval.status == "cancelled":
        return Verdict()
    if approval.status_at(now) == "expired":
        return Verdict(on_time(approval, now).events, conflict("expired", "This request has expired already."))
    if approval.claimant:
        return Verdict(error=conflict("already_claimed", "This approval has been claimed, and cannot be withdrawn."))
    if approval.status != "pending" and not is_approved_and_unclaimed(approval):
        return Verdict(error=conflict("already_decided", _how_it_ended(approval)))
    return Verdict([close(approval, "cancelled", reason or "The runtime withdrew it.", by)])


def is_approved_and_unclaimed(approval: Approval) -> bool:
    """Approved, with an action that has yet to run."""
    return approval.status == "approved" and approval.outcome in (UNCLAIMED, NOT_RUN) and not approval.claimant


def _not_the_asker(verb: str) -> Problem:
    return forbidden("not_requester", f"Only the key that asked may {verb} this approval.")
