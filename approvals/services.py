"""Everything that is done to an approval or a run. Pages, the API and commands share these."""

from collections.abc import Callable
from datetime import datetime

from django.utils import timezone

from accounts.access import Principal
from accounts.models import Project, Role
from approvals.core import rules, steering
from approvals.core.model import Approval
from approvals.desk import Desk
from approvals.models import ApprovalRow
from runs import log
from runs.core import events
from runs.core.events import Event
from runs.core.problems import Problem
from runs.core.values import Json, JsonObject, repair
from runs.live import presence
from runs.models import TRAIL, Run
from runs.selectors.runs import no_such_run
from runs.store import database

_ENVELOPE = ("id", "time", "actor", "step", "correlation_id", "parent_id")
_LONGEST_REASON = 10_000


def _desk(transaction: log.Transaction, run: str) -> Desk:
    if run == TRAIL:
        raise no_such_run(transaction.project, run)
    desk = transaction.open(run, create=False).extension
    assert isinstance(desk, Desk)
    return desk


def _act(
    project: Project, by: str, run: str, id: str, rule: Callable[[Desk, Approval, datetime], rules.Verdict]
) -> Approval:
    """Lock the run, ask a rule, append. What it closed on the way to a refusal stays closed."""
    with log.writing(project, by) as transaction:
        desk = _desk(transaction, run)
        verdict = rule(desk, desk.get(id), transaction.now)
        desk.carry_out(verdict)
    if verdict.refusal:
        raise verdict.refusal
    return desk.get(id)


def _checked(reason: str) -> str:
    if len(reason) > _LONGEST_REASON:
        raise Problem("bad_body", f"A reason may have {_LONGEST_REASON:,} characters at most.")
    return str(repair(reason))


def ask(who: Principal, run: str, fields: JsonObject) -> Approval:
    who.require_write()
    envelope = {key: fields[key] for key in _ENVELOPE if key in fields}
    data = {key: value for key, value in fields.items() if key not in _ENVELOPE}
    event = events.normalise({"type": "approval.requested", **envelope, "data": data})
    with log.writing(who.project, who.by) as transaction:
        transaction.open(events.check_run_id(run)).append([log.Incoming(event)])
        desk = _desk(transaction, run)
        desk.get(event.id)
    return desk.get(event.id)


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
) -> Approval:
    """`args` makes it an edit. `halt`, with a rejection, also halts the run and reverts it to its last checkpoint."""
    who.require(Role.APPROVER)
    if (halt and approves) or (args is not None and not approves):
        raise Problem("bad_body", "halt goes with a rejection, and args with an approval.")
    answer = rules.Answer(rules.Person(who.by, who.groups), approves, digest, _checked(reason), args)

    def rule(desk: Desk, approval: Approval, now: datetime) -> rules.Verdict:
        if args is not None:
            _check_edit(desk, args)
        verdict = rules.decide(approval, answer, now, desk.judge(approval))
        if halt and not verdict.refusal:
            return rules.Verdict([*verdict.events, (steering.halt_and_revert(desk.writer.fold.memory, reason), who.by)])
        return verdict

    return _act(who.project, who.by, run, id, rule)


def _check_edit(desk: Desk, args: Json) -> None:
    edit = Event(type="tool.called", data={"args": args})
    events.check_size(edit)
    if desk.writer.transaction.masker.mask(edit):
        detail = "The edit holds a secret, which would be masked and so never reach the agent. Leave it out."
        raise Problem("not_editable", detail)


def claim(who: Principal, run: str, id: str, *, claimant: str, args: Json = None) -> Approval:
    who.require_write()

    def rule(desk: Desk, approval: Approval, now: datetime) -> rules.Verdict:
        fold, masker = desk.writer.fold, desk.writer.transaction.masker
        matches = args is None or masker.stands_for(approval.args, args, approval.mask_lengths)
        attempt, control = rules.Claim(who.by, claimant, args, matches), fold.memory.lifecycle.control
        return rules.claim(approval, attempt, now, control, lambda: fold.state.value, desk.judge(approval))

    return _act(who.project, who.by, run, id, rule)


def cancel(who: Principal, run: str, id: str, *, reason: str = "") -> Approval:
    who.require_write()
    reason = _checked(reason)
    return _act(who.project, who.by, run, id, lambda desk, approval, now: rules.cancel(approval, who.by, reason, now))


def steer(who: Principal, run: str, *, action: str, reason: str = "", to: int | None = None) -> Run:
    who.require(Role.APPROVER)
    with log.writing(who.project, who.by) as transaction:
        writer = _desk(transaction, run).writer
        if event := steering.steer(writer.fold.memory, action, _checked(reason), to):
            writer.add(event)
    return writer.run


def sweep() -> None:
    """Expire and escalate what is due. The rule runs under the run's lock, so many servers do each once."""
    due = ApprovalRow.objects.filter(due_at__lte=timezone.now()).select_related("project", "run").defer("document")
    failures = []
    for row in due.order_by("due_at")[:500]:
        try:
            _act(row.project, rules.SYSTEM, row.run.slug, row.slug, lambda desk, found, now: rules.on_time(found, now))
        except Exception as failure:  # One damaged run must not keep the others from expiring.
            failures.append(failure)
    if failures:
        raise failures[0]


def note_listeners() -> None:
    """Write down which pending requests still have their runtime waiting on this server."""
    if heard := presence.drain():
        pending = ApprovalRow.objects.filter(status="pending", project__in={each.project_id for each in heard})
        waited_for = [
            pk
            for pk, project_id, by, run, id in pending.values_list(
                "pk", "project_id", "requested_by", "run__slug", "slug"
            )
            if (project_id, by, run, id) in heard or (project_id, by, run, None) in heard
        ]
        for start in range(0, len(waited_for), 500):
            with database.write_transaction():  # Without a turn of its own, it could miss every gap in an import.
                ApprovalRow.objects.filter(pk__in=waited_for[start : start + 500]).update(heard_at=timezone.now())


def after_restore(by: str = "cli") -> tuple[int, int]:
    """The world went on after the backup. Expire what could still be used, pause what is open; give both counts."""
    reason = "Restored from a backup: the run may have gone on since."
    usable = ApprovalRow.objects.filter(status__in=("pending", "approved"))
    usable = usable.exclude(outcome__in=("running", "succeeded", "failed", "in doubt"))
    rows = list(usable.select_related("project", "run").defer("document"))
    for row in rows:
        with log.writing(row.project, by) as transaction:
            desk = _desk(transaction, row.run.slug)
            if (approval := desk.get(row.slug)).status == "pending" or rules.is_armed(approval):
                desk.carry_out(rules.Verdict([rules.close(approval, "expired", reason, by)]))
    runs = list(Run.objects.filter(status__in=("running", "waiting")).exclude(slug=TRAIL).select_related("project"))
    for run in runs:
        with log.writing(run.project, by) as transaction:
            transaction.open(run.slug, create=False).add(Event(type="console.paused", data={"reason": reason}))
    return len(rows), len(runs)
