"""Every error that the client raises."""

from __future__ import annotations

import typing


class FoldlineError(Exception):
    """The base of all the client's errors."""


class ConfigurationError(FoldlineError):
    """The server's URL, the key or a run id is missing or malformed."""


class Unavailable(FoldlineError):
    """The server could not be reached, or asked for a later retry."""

    def __init__(self, message: str, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class ServerError(FoldlineError):
    """The server refused a request, and a retry would not help."""

    def __init__(self, detail: str, status: int = 0, code: str = "") -> None:
        super().__init__(detail)
        self.status = status
        self.code = code


class NotApproved(FoldlineError):
    """A gated action did not run, or a question has no answer. `status` says why, and `reason` came with it."""

    def __init__(self, message: str, status: str = "", reason: str = "", decided_by: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason or message
        self.decided_by = decided_by


class Rejected(NotApproved):
    """A reviewer or a policy rule rejected the request."""


class NoAnswer(NotApproved):
    """The request expired, the wait timed out or the server stayed unreachable."""


class MaskedAnswer(NotApproved):
    """A question was answered, but a mask hides part of it. `answer` is what the log has, masks included."""

    def __init__(
        self, message: str, status: str = "", reason: str = "", decided_by: str = "", answer: typing.Any = None
    ) -> None:
        super().__init__(message, status, reason, decided_by)
        self.answer = answer


class InDoubt(FoldlineError):
    """An earlier attempt may have had its effect, so the action was not run again."""


class StepDrift(FoldlineError):
    """The program no longer takes the steps that the run recorded."""


class StepFailed(FoldlineError):
    """A recorded failure whose own exception could not be rebuilt."""


class StepTimeout(FoldlineError, TimeoutError):
    """An attempt took longer than its `timeout`."""


class ValidationFailed(FoldlineError):
    """A step's validator rejected its result."""


class Unrestorable(FoldlineError):
    """The log holds only a masked or approximate copy of a value that the program needs."""


class Stopped(FoldlineError):
    """The run may take no further step."""


class Halted(Stopped):
    """A person halted the run."""


class BudgetSpent(Stopped):
    """The run has used up one of its budgets."""


class BadCallback(FoldlineError):
    """A callback is not signed with the secret, or is too old."""


class Suspended(BaseException):
    """With `wait=False`: the run cannot go on yet. Exit, and start it again later under the same id.

    It is no `Exception`, so that no `except Exception` around a tool takes it for a failure. `requests` has the ids of
    the open requests. `paused` says that the run is paused, and `elsewhere` that another process has it in hand.
    """

    def __init__(self, requests: tuple[str, ...] = (), paused: bool = False, elsewhere: bool = False) -> None:
        super().__init__(requests, paused, elsewhere)
        self.requests = requests
        self.paused = paused
        self.elsewhere = elsewhere

    def __str__(self) -> str:
        if self.elsewhere:
            return "Another process is running this run."
        if self.paused:
            return "Suspended until the run is resumed."
        return f"Suspended until there is an answer to {', '.join(self.requests)}."
