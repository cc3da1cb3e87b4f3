"""What approvals do on each append: stamp the policy on records, settle requests by it, and enforce budgets."""

from functools import cached_property
from itertools import islice

from django.dispatch import Signal
from msgspec.structs import replace

from approvals import grants, policies, reservations
from approvals.core import limits, rules, steering
from approvals.core.model import Approval
from approvals.core.policy import Policy, Subject, paths_of
from approvals.core.request import request_of
from approvals.core.terms import Terms
from approvals.notifications import callbacks
from approvals.projection import Approvals
from runs.core import times
from runs.core.events.event import Event, approval_id
from runs.core.events.records import Record
from runs.core.fold.approval_index import CLOSINGS
from runs.core.fold.lifecycle import ENDINGS
from runs.core.fold.usage import span_of
from runs.core.json.changes import DoesNotApply
from runs.core.json.values import Json, JsonObject, as_text
from runs.core.problems import Problem
from runs.models import PROJECT_LOG
from runs.store import wakeups
from runs.store.writer import AppendHooks, Writer

# Sent inside the transaction with `project`, `approval`, its `row` and `change`, which is
# "requested", "escalated", "edited" (so that it needs more people or others), the status that closed it,
# an alarming outcome, or "cleared" once that no longer holds.
# A request that no person was asked about, since the policy settled it, is announced only for such an outcome.
approval_changed = Signal()
row_changed = Signal()  # Sent before that with `row`, for any change at all.


class ApprovalHooks(AppendHooks):
    def __init__(self, writer: Writer) -> None:
        super().__init__(writer)
        self.project, self.approvals = writer.context.project, writer.projector.get(Approvals)
        self._to_announce: list[tuple[str, str]] = []
        self._callbacks: dict[str, callbacks.Allowed] = {}
        self._must_wake = False

    @cached_property
    def policy(self) -> Policy:
        shared = self.writer.context.shared
        shared["policy"] = policy = shared.get("policy") or policies.in_force(self.project)
        return policy

    def append_events(self, verdict: rules.Verdict) -> None:
        for event, by in verdict.events:
            self.writer.add(event, by)

    def note_callback(self, id: str, url: Json) -> None:
        self._callbacks[id] = callbacks.check(self.project, self.writer.context.by, url)

    def wake(self) -> None:
        """Repeat the latest callback. A pause or a halt does so itself when it is lifted."""
        run = self.writer.run
        self._must_wake = run.control == "continue" and run.status != "completed"

    def policy_check(self, approval: Approval) -> rules.PolicyCheck:
        """What the rules and the limits say of an approval now. The totals stay locked until the transaction ends."""
        request, asker = approval.request, (approval.requested_by, approval.actor)
        hints = request.decimal_args, request.namespace

        def check(args: Json) -> Terms:
            terms = self.policy.terms_for(self._subject(request.tool, args, *asker, request.change, *hints))
            # A claim may bring its secrets. The totals never see those.
            counted = approval if approval.was_granted else replace(approval, args=args)
            standings = reservations.check_again(self.project, self.policy, counted, self.writer.context.now)
            return limits.tightened(terms, standings)

        return check

    def _terms_for_request(self, event: Event) -> Terms:
        request, context = request_of(event), self.writer.context
        if request.is_question:  # No rule may answer one.
            return Terms(version=self.policy.version)
        hints = request.decimal_args, request.namespace
        subject = self._subject(request.tool, request.args, context.by, event.actor, request.change, *hints)
        terms = self.policy.terms_for(subject)
        if terms.action == "deny" or not any(limit.applies_to(request) for limit in self.policy.limits):
            return terms
        args = masked.event.data.get("args") if (masked := context.masker.mask(event)) else request.args
        asked = reservations.Asked(self.writer.run.slug, event.id or "", context.by, request, args)
        return limits.tightened(terms, reservations.check(self.project, self.policy, asked, context.now))

    def _decimal_args(self, call: Event) -> Json:
        """Those of the approval that a call names, so that the two are judged alike. Else its own."""
        approval = self.approvals.find(approval_id(call))
        return approval.request.decimal_args if approval else call.data.get("decimal_args")

    def _subject(
        self, tool: Json, args: Json, by: str, actor: str | None, change: JsonObject | None, *hints: Json
    ) -> Subject:
        paths = []
        if change is not None and self.policy.watches_paths:
            try:
                paths = paths_of(change, self.writer.fold.try_change(change)[1])
            except DoesNotApply:
                paths = paths_of(change, ())
        args = {} if args is None else args
        subject = Subject(as_text(tool), args, by, actor or "", self.writer.run.slug, paths, *hints)
        return (
            subject._replace(succeeded=self.writer.fold.folded.succeeded) if self.policy.watches_succeeded else subject
        )

    def admit(self, event: Event) -> JsonObject | None:
        # A tool's span has the arguments that ran on its result. Its start may be stored as the model's request.
        is_span = event.type == "tool.result" and "seen_in" not in event.data and span_of(event) is not None
        by, is_call = self.writer.context.by, event.type == "tool.called" or (is_span and "args" in event.data)
        if event.type == "approval.requested":
            if event.data.get("callback_url") is not None:
                self.note_callback(event.id or "", event.data["callback_url"])
            return self._terms_for_request(event).as_json()
        if event.type == "approval.cancelled":
            self._check_withdrawal(event)
        if self.policy.rules and (is_call or (event.change is not None and self.policy.watches_paths)):
            tool, args = event.data.get("tool"), event.data.get("args")
            subject = self._subject(
                tool, args, by, event.actor, event.change, self._decimal_args(event), event.data.get("namespace")
            )
            terms = self.policy.terms_for(subject, only_paths=not is_call)
            if terms.rule:
                return {"version": terms.version, "rule": terms.rule, "action": terms.action}
        return None

    def _check_withdrawal(self, event: Event) -> None:
        named = approval_id(event)
        if named is None:
            raise Problem("bad_event", 'approval.cancelled names its request: {"data": {"approval": ID}}.')
        context = self.writer.context
        if error := rules.cancel(self.approvals.get(named), context.by, "", context.now).error:
            raise error

    def is_redundant(self, event: Event) -> bool:
        is_bare_withdrawal = event.type == "approval.cancelled" and event.change is None
        return is_bare_withdrawal and self.approvals.get(approval_id(event)).status == "cancelled"

    def react(self, record: Record) -> None:
        name = record.type
        if name == "approval.requested":
            approval, is_halted = self.approvals.get(record.id), self.writer.fold.folded.lifecycle.control == "halt"
            grant = None if is_halted else grants.use(self.project, self.policy, approval, self.writer.context.now)
            verdict = rules.on_request(approval, is_halted=is_halted, grant=grant)
            noted = len(self._to_announce)
            self.append_events(verdict)
            del self._to_announce[noted:]  # The request was never announced, so its closing is not either.
            if not verdict.events:
                self._to_announce.append((record.id or "", "requested"))
        elif name in CLOSINGS or name == "approval.escalated":
            self._to_announce.append((approval_id(record) or "", name.removeprefix("approval.")))
            self._keep_totals(record)
        elif name == "approval.claimed":
            self._keep_totals(record)
        elif name == "approval.voted" and "edit" in record.data:
            approval = self.approvals.get(approval_id(record))
            if (before := self.approvals.changed.get(approval.id)) and _needs_others(before, approval):
                self._to_announce.append((approval.id, "edited"))
        elif name == "console.resumed":
            self._must_wake = True  # An agent that was woken during the pause has exited again.
        elif name == "console.halted" or (name in ENDINGS and span_of(record) is None):
            # A trace ends when its agent pauses too, and its spans may come late: that ends no request.
            pending = self.approvals.pending()
            reason = "The run was halted." if name == "console.halted" else "The run ended."
            self.append_events(rules.Verdict([rules.close(approval, "cancelled", reason) for approval in pending]))

    def _keep_totals(self, record: Record) -> None:
        """At once, since the next request of the same batch is checked against them."""
        approval, now = self.approvals.get(approval_id(record)), self.writer.context.now
        if record.type == "approval.approved" and approval.gave_grant:
            grants.give(self.project, self.writer.run, approval)
        if record.type in ("approval.approved", "approval.claimed"):
            reservations.reserve(self.project, self.policy.limits, approval, now)

    def before_commit(self, *, has_live_records: bool) -> None:
        writer = self.writer
        if has_live_records and writer.run.slug != PROJECT_LOG:
            now = times.micros(writer.context.now)
            if halt := steering.over_budget(writer.fold.folded, self.policy.budget, now):
                writer.add(halt, rules.SYSTEM)
        if self.approvals.changed:
            writer.topics.add(wakeups.APPROVALS)
        for id, before in self.approvals.changed.items():
            approval = self.approvals.get(id)
            row_changed.send(None, row=self.approvals.row_of(id))
            if approval.was_granted and not approval.claimant and self.policy.limits:
                reservations.settle(self.project, approval, writer.context.now)
            if approval.outcome != (before and before.outcome):
                self._to_announce += [(id, "cleared")] * bool(before and before.is_alarming)
                self._to_announce += [(id, approval.outcome or "")] * approval.is_alarming
        self._call_back()
        for id, change in self._to_announce:
            if id in self.approvals.changed:
                row = self.approvals.row_of(id)
                approval_changed.send(None, project=self.project, approval=row.approval, row=row, change=change)

    def _call_back(self) -> None:
        run, approvals = self.writer.run, self.approvals
        for id, allowed in self._callbacks.items():
            if approvals.get(id).requested_by == self.writer.context.by:
                callbacks.remember(run, id, allowed)
        was_open = [
            id for id, old in approvals.changed.items() if (old.status == "pending" if old else id in self._callbacks)
        ]
        due = [each for each in map(approvals.get, was_open) if each.status != "pending"]
        if self._must_wake and not due:
            closed = (each for each in map(approvals.get, callbacks.newest_first(run)) if each.status != "pending")
            due = list(islice(closed, 1))
        for approval in due:
            callbacks.queue(self.project, run, approval)


def _needs_others(before: Approval, after: Approval) -> bool:
    return after.needed > before.needed or after.groups != before.groups
