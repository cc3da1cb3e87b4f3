"""What a person, or a budget, may do to a run."""

from collections.abc import Mapping

from runs.core import budget
from runs.core.events import Event
from runs.core.fold import Memory
from runs.core.problems import Problem, conflict

ACTIONS = ("pause", "resume", "halt", "revert", "note")


def steer(memory: Memory, action: str, reason: str = "", to: int | None = None) -> Event | None:
    """The event for an action, or None where the run is that way already."""
    hold, data = memory.lifecycle.real.hold, {"reason": reason} if reason else {}
    if action == "pause":
        if hold == "halted":
            raise conflict("halted", "The run is halted. Resume it first.")
        return None if hold else Event(type="console.paused", data=data)
    if action == "halt":
        return None if hold == "halted" else Event(type="console.halted", data=data)
    if action == "resume":
        return Event(type="console.resumed", data=data) if hold or memory.lifecycle.reported.hold else None
    if action == "note":
        if not reason.strip():
            raise Problem("bad_body", "A note needs its text, as the reason.")
        return Event(type="console.noted", data=data)
    if action != "revert":
        raise Problem("bad_body", f"action must be one of: {', '.join(ACTIONS)}.")
    if to is None and not memory.checkpoint_seq:
        raise Problem("no_checkpoint", "The run has no checkpoint. Name the seq to revert to.")
    to = memory.checkpoint_seq if to is None else to
    if not 0 <= to <= memory.seq:
        raise Problem("bad_seq", f"The seq to revert to must be between 0 and {memory.seq}.")
    return Event(type="console.noted", data={"reason": reason or f"Reverted to step {to}."}, change={"revert_to": to})


def halt_and_revert(memory: Memory, reason: str) -> Event:
    """What follows a rejection that also stops the run."""
    change = {"revert_to": memory.checkpoint_seq} if memory.checkpoint_seq else None
    return Event(type="console.halted", data={"reason": reason or "A request was rejected."}, change=change)


def over_budget(memory: Memory, policy_limits: Mapping[str, float], now: int) -> Event | None:
    if not (memory.meter.limits or policy_limits) or memory.lifecycle.real.hold == "halted" or memory.lifecycle.ended:
        return None
    limits, used = budget.tightest(memory.meter.limits, policy_limits), memory.used(now)
    name = budget.first_passed(limits, used)
    if name is None:
        return None
    reason = f"The budget of {limits[name]:,.10g} {name} was passed: {round(used[name], 1):,.10g} used."
    return Event(
        type="console.halted", data={"reason": reason, "budget": name, "limit": limits[name], "used": used[name]}
    )
