"""What a person, or a budget, may do to a run."""

from collections.abc import Mapping

from runs.core.events.event import Event
from runs.core.fold import budget
from runs.core.fold.fold import FoldState
from runs.core.pricing.cost import exact_dollars
from runs.core.pricing.estimate import Estimate
from runs.core.problems import Problem, conflict

ACTIONS = ("pause", "resume", "halt", "revert", "note")


def steer(folded: FoldState, action: str, reason: str = "", to: int | None = None) -> Event | None:
    """The event for an action, or None where the run is that way already."""
    hold, data = folded.lifecycle.hold, {"reason": reason} if reason else {}
    if action == "pause":
        if hold == "halted":
            raise conflict("halted", "The run is halted. Resume it first.")
        return None if hold else Event(type="console.paused", data=data)
    if action == "halt":
        return None if hold == "halted" else Event(type="console.halted", data=data)
    if action == "resume":
        return Event(type="console.resumed", data=data) if hold or folded.lifecycle.reported_hold else None
    if action == "note":
        if not reason.strip():
            raise Problem("bad_body", "A note needs its text, as the reason.")
        return Event(type="console.noted", data=data)
    if action != "revert":
        raise Problem("bad_body", f"action must be one of: {', '.join(ACTIONS)}.")
    if to is None and not folded.checkpoint_seq:
        raise Problem("no_checkpoint", "The run has no checkpoint. Name the seq to revert to.")
    to = folded.checkpoint_seq if to is None else to
    if not 0 <= to <= folded.seq:
        raise Problem("bad_seq", f"The seq to revert to must be between 0 and {folded.seq}.")
    return Event(type="console.noted", data={"reason": reason or f"Reverted to step {to}."}, change={"revert_to": to})


def halt_and_revert(folded: FoldState, reason: str) -> Event:
    """The event that follows a rejection which also halts the run."""
    change = {"revert_to": folded.checkpoint_seq} if folded.checkpoint_seq else None
    return Event(type="console.halted", data={"reason": reason or "A request was rejected."}, change=change)


def over_budget(folded: FoldState, policy_limits: Mapping[str, float], now: int) -> Event | None:
    if not (folded.meter.limits or policy_limits) or not _can_halt(folded):
        return None
    limits, used = budget.tightest(folded.meter.limits, policy_limits), folded.used(now)
    name = budget.first_passed(limits, used)
    return None if name is None else _halt(name, limits[name], used[name])


def over_estimate(folded: FoldState, policy_limits: Mapping[str, float], estimate: Estimate) -> Event | None:
    """The halt for a cost that was worked out with no lock held. One from before the last renewal is void."""
    limit = budget.tightest(folded.meter.limits, policy_limits).get("cost")
    if limit is None or not _can_halt(folded) or estimate.through < folded.meter.cost_renewed_at:
        return None
    if (used := estimate.cost.dollars or 0) <= limit:
        return None
    halt = _halt("cost", limit, used, is_estimate=estimate.cost.is_estimate)
    halt.data["estimate"] = estimate.as_json()
    return halt


def _can_halt(folded: FoldState) -> bool:
    return folded.lifecycle.hold != "halted" and not folded.lifecycle.ended


def _halt(name: str, limit: float, used: float, *, is_estimate: bool = False) -> Event:
    if name == "cost":
        shown = round(used, 2) if round(used, 2) > limit else used  # In cents, if that still shows why.
        spent = f"{'an estimated ' * is_estimate}{exact_dollars(shown)}"
        reason = f"The cost budget of {exact_dollars(limit)} was passed: {spent} used."
    else:
        reason = f"The budget of {limit:,.10g} {name} was passed: {round(used, 1):,.10g} used."
    return Event(type="console.halted", data={"reason": reason, "budget": name, "limit": limit, "used": used})
