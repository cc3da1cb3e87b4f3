"""Tracks the run's state as the program sees it, and makes the changes to send to the server. No I/O."""

from __future__ import annotations

from typing import Any

from .changes import make_patch
from .history import History
from .values import Json

UNKNOWN: Any = object()


class StateTracker:
    """The program's current state. Values are never mutated here, so they can be shared.

    On a resume the program starts again from its first line. Until it passes the last recorded step
    it is catching up: it sees the state as it was at that point, and its writes are not sent again.
    """

    def __init__(self) -> None:
        self.value: Any = {}
        # Whether `value` was read back from the log, where secrets are masked.
        self.from_log = False
        # Whether somebody else has changed the state since we last read or wrote it.
        self.stale = False
        self._checkpoint: Any = UNKNOWN
        self._sent: Any = UNKNOWN
        self._writes = 0
        self._catching_up: History | None = None
        self._cursor = 0
        # Whether we sent a state before the history could be read.
        self._overwrote = False

    @property
    def live(self) -> bool:
        return self._catching_up is None

    @property
    def is_written(self) -> bool:
        return self._writes > 0

    def begin(self, history: History, resuming: bool) -> None:
        if resuming:
            self._catching_up = history
            self._overwrote = self._writes > 0
            if not self._overwrote:
                self._advance(history, history.past_reads(0))
        elif not self._writes:
            self.adopt(history.state_at(history.last_seq))
            self._writes = history.writes if history.steps else 0

    def adopt(self, value: Any) -> None:
        self.value = self._sent = value
        self.from_log = True

    def keep_checkpoint(self) -> None:
        """Keep a local copy, so that a revert need not read the state back with its secrets masked."""
        self._checkpoint = self.value if self.live and not self.stale and not self.from_log else UNKNOWN

    def restore_checkpoint(self) -> None:
        self.stale = self._checkpoint is UNKNOWN
        if not self.stale:
            self.value = self._sent = self._checkpoint
            self.from_log = False

    def forget_sent(self) -> None:
        self._sent = UNKNOWN

    def write(self, value: Any, in_step: bool) -> Json | None:
        """Set the state. Return the fields of the event that records it, if one is needed."""
        self._writes += not in_step
        self.value, self.from_log = value, False
        if (history := self._catching_up) is not None:
            self._cursor = history.past_write(self._cursor, self._writes)
            return self.replay_until(self._cursor)
        return self._change({} if in_step else {"write": self._writes})

    def replay_until(self, seq: int) -> Json | None:
        """Advance past a recorded step. The program skips its body, so the log supplies what that wrote."""
        history = self._catching_up
        if history is None:
            return None
        self._advance(history, history.past_reads(max(seq, self._cursor)))
        caught_up = self._cursor >= history.last_step_seq and self._writes >= history.writes
        return self.go_live() if caught_up else None

    def go_live(self) -> Json | None:
        """Stop catching up. What others wrote after the last step wins; else the program's own value does."""
        history, self._catching_up = self._catching_up, None
        if history is None:
            return None
        self._advance(history, history.last_seq)
        self._sent = UNKNOWN if self._overwrote else history.state_at(history.last_seq)
        return self._change({"write": self._writes})

    def _advance(self, history: History, seq: int) -> None:
        if history.changed_between(self._cursor, seq):
            self.value, self.from_log = history.state_at(seq), True
        self._cursor = seq

    def _change(self, data: Json) -> Json | None:
        before, self._sent = self._sent, self.value
        # Send a snapshot when the server's state is unknown, since a patch could change the wrong values.
        if before is UNKNOWN or self.stale:
            self.stale = False
            return {"data": data, "change": {"snapshot": self.value}}
        patch = list(make_patch(before, self.value))
        return {"data": data, "change": {"patch": patch}} if patch else None
