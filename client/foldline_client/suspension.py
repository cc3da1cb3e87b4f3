"""What `wait=False` keeps track of: where the program may be left, and what it waits for."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Iterator
from contextvars import ContextVar

from .errors import ConfigurationError, Suspended
from .values import Json

LONGEST_WAIT_FOR_OTHERS = 600.0


class Underway:
    """A step that is running."""

    suspended: Suspended | None = None  # What was raised inside it.


# Why the code that is running could not be taken up again. All runs share it, since one may be nested in another.
_obstacle: ContextVar[str | None] = ContextVar("foldline_obstacle", default=None)
# The steps that the running code is inside.
_enclosing: ContextVar[tuple[Underway, ...]] = ContextVar("foldline_enclosing", default=())


@contextlib.contextmanager
def ruled_out(why: str | None) -> Iterator[None]:
    """Within it, no run suspends: a pause is waited out, and asking a person raises `why`."""
    token = _obstacle.set(_obstacle.get() or why)
    try:
        yield
    finally:
        _obstacle.reset(token)


class Suspension:
    def __init__(self, enabled: bool = False, callback_url: str | None = None) -> None:
        self.enabled = enabled
        self.callback_url = callback_url
        self.requests: dict[str, None] = {}  # The open ones, in the order of asking.
        self.steps: set[str] = set()  # The positions of the steps that were left in the middle.
        self.paused = self.elsewhere = False
        self.notes: Json = {}  # What an adapter leaves in the log for the next start.
        self.is_holder = False  # Whether this start has the right to run a framework's turn.
        self.refusal: ConfigurationError | None = None
        self._busy: set[Underway] = set()

    @property
    def is_possible(self) -> bool:
        return self.enabled and _obstacle.get() is None

    @property
    def keeps_expiries(self) -> bool:
        """Two requests that expire bring two callbacks. If the second start asked anew, that would go on for ever."""
        return self.callback_url is not None

    @property
    def is_due(self) -> bool:
        return bool(self.requests) or self.paused or self.elsewhere

    def check_place(self) -> None:
        """Call it before asking a person, so that a misplaced gate fails also where the policy would allow it."""
        if self.enabled and (why := _obstacle.get()):
            self.refusal = ConfigurationError(why)
            raise self.refusal

    def signal(self) -> Suspended:
        return Suspended(tuple(self.requests), self.paused, self.elsewhere)

    def for_request(self, id: str) -> Suspended:
        self.requests[id] = None
        return self._raised()

    def for_pause(self) -> Suspended:
        self.paused = True
        return self._raised()

    def for_other_process(self) -> Suspended:
        self.elsewhere = True
        return self._raised()

    def _raised(self) -> Suspended:
        for step in _enclosing.get():
            step.suspended = self.signal()
        return self.signal()

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """Count a step as under way, for `let_others_finish`."""
        step = Underway()
        self._busy.add(step)
        token = _enclosing.set((*_enclosing.get(), step))
        try:
            yield
        finally:
            self._busy.discard(step)
            _enclosing.reset(token)

    async def let_others_finish(self, timeout: float | None) -> None:
        """Wait until the other steps end or suspend. A task group would cancel them, and leave them in doubt."""
        self._busy.difference_update(_enclosing.get())
        end = time.monotonic() + (timeout or LONGEST_WAIT_FOR_OTHERS)
        while self._busy and time.monotonic() < end:
            await asyncio.sleep(0.01)


def raise_if_swallowed() -> None:
    """After a step's function has returned. One that caught `Suspended` is not done, whatever it returned."""
    if (steps := _enclosing.get()) and (signal := steps[-1].suspended):
        raise signal


def suspensions_in(error: BaseException | None) -> list[Suspended]:
    """The `Suspended` that an error is, or those of an exception group that holds nothing else."""
    if isinstance(error, Suspended):
        return [error]
    found = [suspensions_in(each) for each in getattr(error, "exceptions", ())] if _is_group(error) else []
    return [each for part in found for each in part] if all(found) else []


def joined(signals: list[Suspended]) -> Suspended:
    requests = dict.fromkeys(id for each in signals for id in each.requests)
    return Suspended(tuple(requests), any(each.paused for each in signals), any(each.elsewhere for each in signals))


def _is_group(error: BaseException | None) -> bool:
    return type(error).__name__ == "BaseExceptionGroup"  # Python 3.10 has it only as a backport.
