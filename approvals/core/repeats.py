"""Tells a repeat of a person's own decision, as after a double click or a lost reply, from one that came too late."""

from approvals.core.model import Approval
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, same


def is_repeat(
    closed: Approval,
    by: str,
    *,
    approves: bool,
    digest: str,
    reason: str = "",
    args: Json = None,
    answer: Json = MISSING,
    grant: Json = None,
) -> bool:
    """Whether the log holds all that this decision says. If not, its sender must hear that it was not taken."""
    status = "answered" if answer is not MISSING else "approved" if approves else "rejected"
    own_reasons = [each.reason for each in closed.reasons if each.by == by and not each.lapsed]
    return (
        closed.status == status
        and by in closed.deciders
        and (closed.digest == digest if args is None else same(closed.args, args))
        and (not reason or reason in own_reasons)
        and (answer is MISSING or same(closed.answer, answer))
        and (not grant or closed.gave_grant is not None)
    )
