"""Recovery of a step in doubt (started, with no recorded outcome): asks a person whether it took effect."""

from __future__ import annotations

import itertools

from .approvals import Request
from .connection import as_id
from .errors import InDoubt, NotApproved
from .history import RecordedStep
from .journal import Journal
from .values import Json, present
from .waiting import Patience

TOOL = "foldline.repeat_step"


def ask_person(journal: Journal, step: RecordedStep, patience: Patience) -> Json:
    """Return the answer: `landed` false to run the step again, or true with its `result`. Else raise `InDoubt`."""
    args = {"step": step.name, "idempotency_key": step.started.get("idempotency_key"), "landed": False, "result": None}
    has_raised = step.raised and journal.suspension.enabled
    what = "ran and failed, but" if has_raised else "began and never reported back, so"
    summary = (
        f"Step “{step.name}” {what} it may already have had its effect. "
        "Approve to run it again. If it did land, edit `landed` to true and put in its `result`. Reject to stop."
    )
    request = Request(TOOL, args, _approval_id(journal, step), present(summary=summary, actor=journal.actor))
    problem = f"Step {step.name!r} may already have had its effect"
    try:
        approval = journal.link.approvals.obtain(request, patience)
    except NotApproved as error:
        raise InDoubt(f"{problem}, and was not run again. {error}") from None
    if not approval.decided_by.startswith("user:"):
        raise InDoubt(f"{problem}, and only a person can tell. Add a policy rule that reviews the tool {TOOL}.")
    answer = approval.args
    if not isinstance(answer, dict) or not isinstance(answer.get("landed"), bool):
        raise InDoubt(f"{problem}, and the reviewer's `landed` is neither true nor false.")
    journal.record("tool.called", {"tool": TOOL, "args": answer, "approval": approval.id}, correlation_id=approval.id)
    journal.record("tool.result", {"ok": True}, correlation_id=approval.id)
    return answer


def _approval_id(journal: Journal, step: RecordedStep) -> str:
    """The first id that is not used up, so a request that an earlier start left open or approved is reused."""
    prefix = f"doubt-{as_id(step.position)}-{step.attempt}"
    spent = journal.history.spent_approvals
    if journal.suspension.enabled:  # A no that came while it was away must be read, or its callback would ask again.
        spent = spent - {name for name, seq in journal.history.refused_at.items() if seq > step.finished_seq}
    return next(name for round in itertools.count(1) if (name := f"{prefix}-{round}") not in spent)
