"""Everything that is done to an approval or a run. Pages, the API and commands share these."""

import secrets
from collections.abc import Callable, Collection
from datetime import datetime

from django.db.models import Q

from accounts import clock
from accounts.access import Principal
from accounts.models import Project, Role
from approvals import grants, voters
from approvals.core import rules, steering
from approvals.core.grants import offer_of
from approvals.core.model import Approval, recomputed
from approvals.log_hooks import ApprovalHooks
from approvals.models import ApprovalRow
from runs import log
from runs.core.events.event import Event, check_size, normalise
from runs.core.events.run_ids import check_run_id
from runs.core.fold.outcomes import NOT_RUN, UNCLAIMED
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, JsonObject, repair
from runs.core.problems import Problem
from runs.live import presence
from runs.models import PROJECT_LOG, Run
from runs.store import database, refold
from runs.store.postgres import transactions
from runs.store.runs import no_such_run

_ENVELOPE = ("id", "time", "actor", "step", "correlation_id", "parent_id")
# A request may first have come from a client that did not send these.
_LATER_FIELDS = ("decimal_args", "folder", "logs_result")
_LONGEST_REASON = 10_000
_SWEEP_LOCK_SECONDS = 0.1


def _hooks(transaction: log.Transaction, run: str) -> ApprovalHooks:
    if run == PROJECT_LOG:
        raise no_such_run(transaction.project, run)
    return next(each for each in transaction.open(run, create=False).hooks if isinstance(each, ApprovalHooks))


def _act(
    project: Project, by: str, run: str, id: str, rule: Callable[[ApprovalHooks, Approval, datetime], rules.Verdict]
) -> Approval:
    """Lock the run, apply a rule and append its events. They stay appended even if the rule then raises an error."""
    with log.writing(project, by, run) as transaction:
        hooks = _hooks(transaction, run)
        verdict = rule(hooks, hooks.approvals.get(id), transaction.now)
        hooks.append_events(verdict)
    if verdict.error:
        raise verdict.error
    return hooks.approvals.get(id)


def _checked(reason: str) -> str:
    if len(reason) > _LONGEST_REASON:
        raise Problem("bad_body", f"A reason may have {_LONGEST_REASON:,} characters at most.")
    return str(repair(reason))


def ask(who: Principal, run: str, fields: JsonObject) -> Approval:
    who.require_write()
    envelope = {key: fields[key] for key in _ENVELOPE if key in fields}
    data = {key: value for key, value in fields.items() if key not in _ENVELOPE}
    event = normalise({"type": "approval.requested", **envelope, "data": data})
    with log.writing(who.project, who.by, run) as transaction:
        writer = transaction.open(check_run_id(run))
        hooks = _hooks(transaction, run)
        earlier = hooks.approvals.find(event.id)
        for key in _LATER_FIELDS:
            if earlier and getattr(earlier.request, key) is None:
                event.data.pop(key, None)
        url = event.data.get("callback_url")
        # It is no part of the request, since an agent that resumes elsewhere may give another.
        if not (earlier and earlier.request.callback_url is not None):
            event.data.pop("callback_url", None)
        if url is not None:
            hooks.note_callback(event.id or "", url)
        writer.append([log.Incoming(event)])
        hooks.approvals.get(event.id)
    return hooks.approvals.get(event.id)


def decide(
    who: Principal,
    run: str,
    id: str,
    *,
    approves: bool,
    digest: str,
    reason: str = "",
    args: Json = None,
    halt: bool = False,
    extras: JsonObject | None = None,
    answer: Json = MISSING,
    grant: Json = None,
    channel: str | None = None,
    over_limits: Collection[str] | None = None,
) -> Approval:
    """Approve or reject. `args` makes it an edit. `halt` also halts the run, and reverts it to its last checkpoint.

    With `approves`, `answer` answers a question and `grant` also approves later requests that are the same.
    """
    who.require(Role.APPROVER)
    if (halt and approves) or (args is not None and not approves):
        raise Problem("bad_body", "halt goes with a rejection, and args with an approval.")
    if not approves and (grant is not None or answer is not MISSING):
        raise Problem("bad_body", "A rejection takes no grant and no answer.")
    if answer is not MISSING:
        check_size(Event(type="approval.answered", data={"answer": answer}))
    said = (approves, digest, _checked(reason), args, extras, answer)

    def rule(hooks: ApprovalHooks, approval: Approval, now: datetime) -> rules.Verdict:
        if args is not None:
            _check_edit(hooks, args)
        if approves and approval.status == "pending" and approval.request.change:
            # Whether it fits under the state's size limit also depends on values that it does not watch.
            approval = recomputed(approval, hooks.writer.fold)
        offer = None if grant is None else offer_of(grant, secrets.token_hex(8), hooks.policy.longest_grant)
        decision = rules.Answer(voters.person_of(who), *said, offer, channel, over_limits)
        verdict = rules.decide(voters.counted(who.project, approval), decision, now, hooks.policy_check(approval))
        if halt and not verdict.error:
            halted = steering.halt_and_revert(hooks.writer.fold.folded, reason)
            return rules.Verdict([*verdict.events, (halted, who.by)])
        return verdict

    with transactions.waiting(is_patient=True):
        return _act(who.project, who.by, run, id, rule)


def try_edit(who: Principal, run: str, id: str, *, digest: str, args: Json) -> rules.Verdict:
    """What approving with these arguments would come to. Nothing is stored."""
    with transactions.waiting(is_patient=True), log.writing(who.project, who.by, run) as transaction:
        hooks = _hooks(transaction, run)
        approval = hooks.approvals.get(id)
        answer = rules.Answer(voters.person_of(who), True, digest, args=args, is_trial=True)
        return rules.decide(approval, answer, transaction.now, hooks.policy_check(approval))


def _check_edit(hooks: ApprovalHooks, args: Json) -> None:
    edit = Event(type="tool.called", data={"args": args})
    check_size(edit)
    if hooks.writer.context.masker.mask(edit):
        detail = "The edit holds a secret, which would be masked and so never reach the agent. Leave it out."
        raise Problem("not_editable", detail)


def claim(who: Principal, run: str, id: str, *, claimant: str, args: Json = None) -> Approval:
    who.require_write()

    def rule(hooks: ApprovalHooks, approval: Approval, now: datetime) -> rules.Verdict:
        fold, masker = hooks.writer.fold, hooks.writer.context.masker
        matches = args is None or masker.stands_for(approval.args, args, approval.mask_lengths)
        attempt, control = rules.Claim(who.by, claimant, args, matches), fold.folded.lifecycle.control
        index, check = fold.folded.approvals, hooks.policy_check(approval)
        was_refused = (refused := index.by_id[id].refused) is not None and not index.holds.lifted(refused)
        return rules.claim(approval, attempt, now, control, lambda: fold.state.value, check, was_refused=was_refused)

    return _act(who.project, who.by, run, id, rule)


def cancel(who: Principal, run: str, id: str, *, reason: str = "") -> Approval:
    who.require_write()
    reason = _checked(reason)
    return _act(who.project, who.by, run, id, lambda hooks, approval, now: rules.cancel(approval, who.by, reason, now))


def steer(who: Principal, run: str, *, action: str, reason: str = "", to: int | None = None) -> Run:
    who.require(Role.APPROVER)
    with transactions.waiting(is_patient=True), log.writing(who.project, who.by, run) as transaction:
        writer = _hooks(transaction, run).writer
        if event := steering.steer(writer.fold.folded, action, _checked(reason), to):
            writer.add(event)
    return writer.run


def wake(who: Principal, run: str) -> Run:
    who.require_write()
    with log.writing(who.project, who.by, run) as transaction:
        hooks = _hooks(transaction, run)
        hooks.wake()
    return hooks.writer.run


def sweep() -> None:
    """Expire and escalate what is due. The rule runs under the run's lock, so many servers do each once."""
    due = ApprovalRow.objects.filter(due_at__lte=clock.now()).select_related("project", "run").defer("document")
    failures: list[Exception] = []
    passed_over: set[int] = set()  # Locked runs, which the next sweep tries again.
    while True:
        known = len(passed_over)
        for row in due.exclude(run__in=passed_over).order_by("due_at")[:500]:
            try:
                if row.run_id not in passed_over:
                    _on_time(row)
            except Exception as failure:  # One damaged or locked run must not keep the others from expiring.
                if transactions.was_locked(failure) or (isinstance(failure, Problem) and failure.code == "unavailable"):
                    passed_over.add(row.run_id)
                else:
                    failures.append(failure)
        if len(passed_over) == known:
            break
    if failures:
        raise failures[0]


def _on_time(row: ApprovalRow) -> None:
    with transactions.waiting(at_most=_SWEEP_LOCK_SECONDS):
        _act(row.project, rules.SYSTEM, row.run.slug, row.slug, lambda hooks, found, now: rules.on_time(found, now))


def note_listeners() -> None:
    """Write down which pending requests still have their runtime waiting on this server."""
    if heard := presence.drain():
        pending = ApprovalRow.objects.filter(status="pending", project__in={each.project_id for each in heard})
        rows = pending.values_list("pk", "project_id", "requested_by", "run__slug", "slug")
        waited_for = [pk for pk, *listener, id in rows if (*listener, id) in heard or (*listener, None) in heard]
        for start in range(0, len(waited_for), 500):
            with database.write_transaction():  # Without the queue of writers, it could miss every gap in an import.
                free = ApprovalRow.objects.select_for_update(skip_locked=True).filter(pk__in=waited_for[start:][:500])
                ApprovalRow.objects.filter(pk__in=free).update(heard_at=clock.now())


def after_restore(by: str = "cli") -> tuple[int, int]:
    """Expire the usable approvals and pause the open runs, since agents may have gone on. Return both counts."""
    refold.catch_up()
    grants.revoke_all(by)  # Their counts have gone back, and so may a revocation.
    reason = "Restored from a backup: the run may have gone on since."
    usable = ApprovalRow.objects.filter(Q(status="pending") | Q(status="approved", outcome__in=(UNCLAIMED, NOT_RUN)))
    rows = list(usable.select_related("project", "run").defer("document"))
    for row in rows:
        with log.writing(row.project, by, row.run.slug) as transaction:
            hooks = _hooks(transaction, row.run.slug)
            approval = hooks.approvals.get(row.slug)
            if approval.status == "pending" or rules.is_approved_and_unclaimed(approval):
                hooks.append_events(rules.Verdict([rules.close(approval, "expired", reason, by)]))
    runs = Run.objects.filter(status__in=("running", "waiting")).exclude(slug=PROJECT_LOG).select_related("project")
    for run in runs:
        with log.writing(run.project, by, run.slug) as transaction:
            transaction.open(run.slug, create=False).add(Event(type="console.paused", data={"reason": reason}))
    return len(rows), len(runs)
