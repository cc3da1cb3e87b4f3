"""An approval's state. `opened` makes one from its request, and `evolve` applies each later record to it."""

from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any

import msgspec
from msgspec.structs import replace

from approvals.core.request import Request, dependencies_of, hashes_at
from approvals.core.terms import Terms
from runs.core import times
from runs.core.events.records import Record
from runs.core.fold import outcomes
from runs.core.fold.approval_index import CLOSINGS
from runs.core.fold.fold import Fold
from runs.core.json import pointers
from runs.core.json.changes import DoesNotApply
from runs.core.json.diff import diff
from runs.core.json.values import Json, JsonObject, as_text, fingerprint, same

STATUSES = ("pending", "approved", "rejected", "expired", "cancelled", "stale", "answered")
REPEAT_STEP = "foldline.repeat_step"  # The client asks under this name whether to run a step in doubt again.
_DECISIONS = {
    "approval.voted": "approve",
    "approval.approved": "approve",
    "approval.rejected": "reject",
    "approval.answered": "answer",
}
_NOT_CONTEXT = ("args", "summary", "expires_in", "callback_url")


class Reason(msgspec.Struct, frozen=True):
    """What one person said with a vote, an edit or a decision."""

    by: str
    decision: str
    reason: str
    lapsed: bool = False  # The request has changed since, or the vote no longer counts.


class Execution(msgspec.Struct, frozen=True):
    """The call that an outcome speaks of."""

    seq: int  # Of its timeline row.
    args_seq: int  # Of the record with its arguments, or 0 if the log does not hold them.
    is_repeat: bool = False
    has_result: bool = True
    # These two are set only where they may not be the approved ones.
    tool: str | None = None
    args: Any = None


class Approval(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    run: str
    seq: int
    request: Request  # As it was asked.
    actor: str | None = None
    requested_by: str
    requested_at: datetime
    masked: list[str] = []  # Pointers into the approval, such as /args/token.
    mask_lengths: dict[str, int] = {}
    context_hash: str = ""  # Of all else that the request says, such as its tool, folder and preview.
    repeats_doubt: bool = False

    status: str = "pending"
    terms: Terms
    first_terms: Terms | None = None  # Those that it was asked under, once it has been edited.
    expires_at: datetime
    escalated: bool = False
    escalated_to: str | None = None
    args: Any  # The arguments to run, edits included.
    edited: bool = False
    edited_by: str | None = None
    reasons: list[Reason] = []
    votes: list[str] = []
    # Whose votes an edit or a moved value has voided.
    voided_votes: list[str] = msgspec.field(default_factory=list, name="lapsed")
    uncounted_votes: list[str] = []  # Of people who lost the right to decide before the quorum was complete.
    stand_ins: dict[str, str] = {}  # For whom each stand-in decided.

    digest: str = ""
    # A hash of each value that it depends on. Once approved, of the values just after that.
    dependency_hashes: dict[str, str | None] = msgspec.field(default_factory=dict, name="basis")
    changes: list[JsonObject] = []  # The diff that its change makes, with paths into the view.
    failure: str | None = None  # Why its change does not apply just now.
    moved: list[JsonObject] = []  # How the values that it depends on have changed since it was asked.

    closed_at: datetime | None = None
    closed_seq: int | None = None
    was_granted: bool = False  # Even if it has expired or been withdrawn since.
    decided_by: str | None = None
    reason: str | None = None
    answer: Any = None
    channel: str | None = None  # Where it was decided, if not in Foldline itself.
    grant: JsonObject | None = None  # The one that approved it: its `id`, and who it was given `by`.
    gave_grant: JsonObject | None = None  # The one that was given with its approval.
    went_over: list[str] = []  # The limits that its approval went over.
    went_over_note: str | None = None
    claimed_at: datetime | None = None
    claimant: str | None = None  # A hash.
    outcome: str | None = None  # The fold's: see `runs.core.fold.outcomes`.
    ran: Execution | None = None

    @property
    def needed(self) -> int:
        return self.terms.approvers if self.terms.action == "review" else min(len(self.votes), 1)

    @property
    def groups(self) -> list[str]:
        """The groups whose members may decide it. None means that anyone may."""
        return list(filter(None, (self.terms.group, self.escalated_to))) if self.terms.group else []

    @property
    def escalates_at(self) -> datetime | None:
        after = None if self.escalated else self.terms.escalate_after
        return None if after is None else self.requested_at + timedelta(seconds=after)

    @property
    def due_at(self) -> datetime | None:
        return min(self.expires_at, self.escalates_at or self.expires_at) if self.status == "pending" else None

    def status_at(self, now: datetime) -> str:
        """The status at a time. Past its deadline it is expired, whether or not that has been logged yet."""
        return "expired" if self.status == "pending" and now >= self.expires_at else self.status

    def outcome_at(self, now: datetime) -> str | None:
        """The outcome at a time. Past its deadline it can no longer be claimed."""
        return outcomes.NOT_RUN if self.outcome == outcomes.UNCLAIMED and now >= self.expires_at else self.outcome

    @property
    def deciders(self) -> list[str]:
        return self.votes if self.was_granted and self.votes else [self.decided_by] if self.decided_by else []

    @property
    def is_alarming(self) -> bool:
        return self.outcome in outcomes.ALARMS

    @property
    def has_other_args(self) -> bool:
        """Whether an edit has left other arguments than were asked for, so that the summary no longer holds."""
        return self.edited and not same(self.args, self.request.args)

    @property
    def ran_tool(self) -> str | None:
        return (self.ran.tool or self.request.tool) if self.ran else None

    @property
    def ran_args(self) -> Any:
        if self.ran is None or not self.ran.args_seq:
            return None
        return self.ran.args if self.is_alarming else self.args

    def as_json(self, now: datetime) -> JsonObject:
        request, terms = self.request, self.terms
        return {
            "id": self.id,
            "run": self.run,
            "seq": self.seq,
            "status": self.status_at(now),
            "tool": request.tool,
            "args": self.args,
            "requested_args": request.args,
            "summary": request.summary,
            "preview": request.preview,
            "folder": request.folder,
            "question": request.question if request.is_question else None,
            "schema": request.schema if request.is_question else None,
            "answer": self.answer,
            "digest": self.digest,
            "changes": self.changes,
            "change_error": self.failure,
            "moved": self.moved,
            "rule": terms.rule,
            "policy_version": terms.version,
            "policy_note": terms.notes or None,
            "risk": terms.risk,
            "votes": self.votes,
            "uncounted_votes": self.uncounted_votes,
            "needed": self.needed,
            "group": terms.group,
            "escalated": self.escalated,
            "escalated_to": self.escalated_to,
            "over_limits": self.went_over if self.was_granted else list(terms.over or ()),
            "stand_ins": self.stand_ins,
            "grant": self.grant,
            "gave_grant": self.gave_grant,
            "channel": self.channel,
            "requested_by": self.requested_by,
            "on_behalf_of": request.on_behalf_of,
            "requested_at": times.stamp(self.requested_at),
            "expires_at": times.stamp(self.expires_at),
            "decided_by": self.decided_by,
            "reason": self.reason,
            "reasons": msgspec.to_builtins(self.reasons),
            "edited": self.edited,
            "masked": self.masked,
            "claimed_at": self.claimed_at and times.stamp(self.claimed_at),
            "outcome": self.outcome_at(now),
            "ran_tool": self.ran_tool,
            "ran_args": self.ran_args,
            "ran_seq": self.ran and self.ran.seq,
        }


def opened(record: Record, fold: Fold) -> Approval:
    request, terms = msgspec.convert(record.data, Request), msgspec.convert(record.policy, Terms)
    request = replace(request, args={}) if request.args is None else request
    asked_at = times.parse(record.recorded_at)
    approval = Approval(
        id=record.id or "",
        run=record.run,
        seq=record.seq,
        request=request,
        actor=record.actor,
        requested_by=record.by,
        requested_at=asked_at,
        masked=[pointer.removeprefix("/data") for pointer in record.masked or ()],
        mask_lengths=record.mask_lengths or {},
        context_hash=fingerprint([{k: v for k, v in record.data.items() if k not in _NOT_CONTEXT}, record.masked]),
        repeats_doubt=request.tool == REPEAT_STEP
        or request.repeats_doubt is True
        or fold.folded.approvals.repeats_doubt(record.id or "", logs_result=request.logs_result is True),
        terms=terms,
        expires_at=asked_at + timedelta(seconds=min(terms.expires_in, request.expires_in or terms.expires_in)),
        args=request.args,
    )
    return recomputed(approval, fold)


def digest_of(approval: Approval) -> str:
    request = approval.request
    covered = [request.tool, approval.args, request.summary, request.change, request.preview, approval.terms.rule]
    asked = [request.question, request.schema] if request.is_question else []
    return fingerprint([*covered, approval.dependency_hashes, *asked])


def recomputed(approval: Approval, fold: Fold) -> Approval:
    """Recompute all that depends on the state. A request that depends on none never loads it."""
    request = approval.request
    if request.depends_on_state:
        state = fold.state.value
        approval = replace(approval, dependency_hashes=hashes_at(dependencies_of(request, state), state))
    if request.change:
        try:
            after, _ = fold.try_change(request.change)
            shown = [change.as_json() for change in diff(fold.state.value, after.value, "/state")]
            approval = replace(approval, changes=shown, failure=None)
        except DoesNotApply as failure:
            approval = replace(approval, changes=[], failure=str(failure))
    return replace(approval, digest=digest_of(approval))


def after_state_change(approval: Approval, fold: Fold, when_asked: Callable[[str], Json]) -> Approval:
    """A pending approval after a change to the state. Votes are void even if the value later changes back."""
    current = recomputed(approval, fold)
    if current.dependency_hashes == approval.dependency_hashes:
        return current
    paths = {*approval.dependency_hashes, *current.dependency_hashes}
    moved = [
        change.as_json() | {"path": f"/state{path}{change.path}"}
        for path in sorted(paths)
        if paths.isdisjoint(pointers.ancestors(path)[1:])
        for change in diff(when_asked(path), pointers.resolve(fold.state.value, path))
    ]
    return replace(_without_votes(current), moved=moved)


def _without_votes(approval: Approval) -> Approval:
    voided_votes = list(dict.fromkeys([*approval.voided_votes, *approval.votes]))
    reasons = [replace(each, lapsed=True) for each in approval.reasons]
    return replace(approval, votes=[], voided_votes=voided_votes, reasons=reasons)


def with_voters(approval: Approval, voters: list[str]) -> Approval:
    """The approval with these votes. An earlier one that is not among them no longer counts, nor does its reason."""
    uncounted = [voter for voter in (*approval.uncounted_votes, *approval.votes) if voter not in voters]
    reasons = [replace(each, lapsed=True) if each.by in uncounted else each for each in approval.reasons]
    return replace(approval, votes=voters, uncounted_votes=uncounted, reasons=reasons)


def edited(approval: Approval, args: Any, terms: Terms, at: datetime) -> Approval:
    expires_at = min(approval.expires_at, at + timedelta(seconds=terms.expires_in))
    if terms.rule != approval.terms.rule:  # It has not been waiting under the new rule.
        approval = replace(approval, escalated_to=None, escalated=approval.escalated and not terms.escalate_to)
    approval = replace(approval, first_terms=approval.first_terms or approval.terms)
    approval = replace(_without_votes(approval), args=args, edited=True, terms=terms, expires_at=expires_at)
    return replace(approval, digest=digest_of(approval))


def evolve(approval: Approval, record: Record, fold: Fold) -> Approval:
    """The approval after a record that names it. `fold` has taken that record already."""
    name, data, at = record.type, record.data, times.parse(record.recorded_at)
    if name in ("approval.voted", "approval.approved"):
        if "edit" in data:
            approval = edited(approval, data["args"], msgspec.convert(data["edit"]["policy"], Terms), at)
            approval = replace(approval, edited_by=record.by)
        voided_votes = [voter for voter in approval.voided_votes if voter not in data["voters"]]
        approval = replace(with_voters(approval, data["voters"]), voided_votes=voided_votes)
    if name in _DECISIONS:
        approval = _with_decision(approval, record)
    if name in CLOSINGS:  # Of two withdrawals, the first one counts.
        return approval if approval.status == "cancelled" else _closed(approval, record, at, fold)
    if name == "approval.escalated":
        return replace(approval, escalated=True, escalated_to=approval.terms.escalate_to)
    if name == "approval.claimed":
        return replace(approval, claimed_at=at, claimant=data["claimant"])
    return approval


def _with_decision(approval: Approval, record: Record) -> Approval:
    data = record.data
    if data.get("reason"):
        said = Reason(record.by, _DECISIONS[record.type], as_text(data["reason"]))
        approval = replace(approval, reasons=[*approval.reasons, said])
    stand_ins = {by: seat for by, seat in approval.stand_ins.items() if by in approval.votes and by != record.by}
    if "standing_in_for" in data:
        stand_ins[data["grant"]["by"] if "grant" in data else record.by] = data["standing_in_for"]
    if "answer" in data:
        masked = [each.removeprefix("/data") for each in record.masked or () if pointers.within(each, "/data/answer")]
        approval = replace(approval, answer=data["answer"], masked=[*approval.masked, *masked])
    given = {"grant": data.get("grant"), "gave_grant": data.get("gave_grant")}
    return replace(approval, stand_ins=stand_ins, channel=data.get("channel"), **given)


def _closed(approval: Approval, record: Record, at: datetime, fold: Fold) -> Approval:
    status, reason = record.type.removeprefix("approval."), record.data.get("reason")
    approval = replace(
        approval,
        status=status,
        closed_at=at,
        closed_seq=record.seq,
        reason=reason if isinstance(reason, str) and reason else None,
    )
    if status in ("approved", "rejected", "answered"):
        approval = replace(approval, decided_by=record.by)
    if status != "approved":
        return approval
    hashes = hashes_at(list(approval.dependency_hashes), fold.state.value) if approval.dependency_hashes else {}
    approval = replace(
        approval, went_over=record.data.get("over_limits", []), went_over_note=record.data.get("over_note")
    )
    return replace(approval, dependency_hashes=hashes, was_granted=True, reason=_approvers_reasons(approval))


def _approvers_reasons(approval: Approval) -> str | None:
    """What the agent is told: every reason that still stands, with names if there are several."""
    standing = [each for each in approval.reasons if not each.lapsed]
    if len(standing) > 1:
        return "\n".join(f"{each.by.removeprefix('user:')}: {each.reason}" for each in standing)
    return standing[0].reason if standing else None


def with_outcome(approval: Approval, fold: Fold, record_at: Callable[[int], Record]) -> Approval:
    """The approval with the fold's verdict on it."""
    name, use, is_repeat = outcomes.outcome_of_approval(fold.folded.approvals.by_id[approval.id])
    if approval.status == "approved" and not approval.request.tool and name not in outcomes.ALARMS:
        return replace(approval, outcome="succeeded", ran=None)  # There is nothing to run: its change is committed.
    ran = use and Execution(use.row, use.args_seq, is_repeat, use.state != "running")
    if ran and name in outcomes.ALARMS:
        data = record_at(ran.args_seq or ran.seq).data
        args, tool = (
            data.get("executed_args", data.get("args")),
            data.get("tool") or record_at(ran.seq).data.get("tool"),
        )
        ran = replace(ran, tool=as_text(tool) or None, args={} if args is None else args)
    return replace(approval, outcome=name, ran=ran)
