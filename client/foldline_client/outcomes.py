"""Serialises a step's result or exception for the log, and restores it on a resume. No I/O."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import Any

from .errors import InDoubt, NoAnswer, NotApproved, Rejected, StepFailed, StepTimeout, Unrestorable, ValidationFailed
from .history import RecordedStep
from .values import Json, describe, is_plain, present, to_json

# Below the server's 16 MiB for an event, since a refused event would leave its step in doubt.
LARGEST_RESULT = 15 << 20


def success(result: Any) -> Json:
    recorded = to_json(result)
    if len(json.dumps(recorded)) > LARGEST_RESULT:
        return {"ok": True, "result": None, "too_large": True}
    return {"ok": True, "result": recorded, **present(result_type=None if is_plain(result) else type(result).__name__)}


def failure(error: BaseException) -> Json:
    raised: Json = {"module": type(error).__module__, "name": type(error).__qualname__, "message": str(error)}
    if isinstance(error, NotApproved):
        raised["refusal"] = {"status": error.status, "reason": error.reason, "decided_by": error.decided_by}
    # After these errors the effect may have happened, so a later start must not simply retry.
    in_doubt = isinstance(error, (InDoubt, StepTimeout, ValidationFailed))
    return {"ok": False, "error": describe(error), "raised": raised, **present(in_doubt=in_doubt or None)}


def is_settled(step: RecordedStep, keeps_expiries: bool = False) -> bool:
    """Whether a resume takes this step's outcome from the log, rather than making another attempt."""
    if step.finished is None:
        return False
    if step.finished.get("ok") or not step.may_retry:
        return True
    error = recorded_error(step)
    return isinstance(error, Rejected) or (keeps_expiries and isinstance(error, NoAnswer) and error.status == "expired")


def recorded_result(step: RecordedStep, decode: Callable[[Any], Any] | None) -> Any:
    finished = step.finished or {}
    if step.masked or finished.get("too_large"):
        cause = "holds a secret, which the log masks" if step.masked else "was too large to record"
        raise Unrestorable(
            f"Step {step.name!r} ran, but its result {cause}. Return a reference to the value instead, "
            "or give the step a `check` that fetches it."
        )
    result = to_json(finished.get("result"))
    if decode is not None:
        return decode(result)
    if "result_type" in finished:
        raise Unrestorable(
            f"Step {step.name!r} ran and returned a {finished['result_type']}, which the log holds as plain JSON. "
            "Give the step `decode=`, a function that rebuilds the value from that JSON."
        )
    return result


def recorded_error(step: RecordedStep) -> Exception:
    """Rebuild the exception that the step raised, so that the program's `except` clauses work as before."""
    finished = step.finished or {}
    try:
        raised = finished["raised"]
        # Accept only an exception class that is already loaded: the log must never cause an import.
        kind: Any = sys.modules[raised["module"]]
        for name in raised["name"].split("."):
            kind = vars(kind)[name]
        if issubclass(kind, Exception):
            error: Exception = kind(raised["message"], **raised.get("refusal", {}))
            return error
    except Exception:  # Its constructor wants more than a message, or the class has gone.
        pass
    return StepFailed(f"Step {step.name!r} failed when it ran: {finished.get('error')}")
