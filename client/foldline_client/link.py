"""One run's connection to the server: sends its events, and detects pauses, halts and others' state changes."""

from __future__ import annotations

import contextlib
import json
import secrets
from collections.abc import Callable

from . import workers
from .approvals import PAUSE_POLL, Approvals
from .connection import REPLY_TIMEOUT, Connection
from .errors import BudgetSpent, FoldlineError, Halted, Stopped
from .outbox import Outbox
from .suspension import Suspension
from .values import Json
from .waiting import Patience, log

BRIEFLY = 2.0


class Link:
    def __init__(
        self,
        connection: Connection,
        run: str,
        on_foreign_change: Callable[[], None],
        on_refused: Callable[[], None],
        suspension: Suspension,
    ) -> None:
        self.connection = connection
        self.run = run
        self.outbox = Outbox(connection, run, on_sent=self._apply_reply, on_refused=on_refused)
        self.approvals = Approvals(connection, run, self.outbox, suspension)
        self._suspension = suspension
        self.seen = 0
        self._on_foreign_change = on_foreign_change
        self._control = "continue"
        # The id prefix of each event that this process sends, to recognise its own records.
        self._id_prefix = self.outbox.spool.start
        self._is_worker = self._sends_at_exit = False

    def become_worker(self, start: str | None) -> None:
        self.outbox.become_worker(start)
        self._id_prefix = self.outbox.spool.start + secrets.token_hex(4)
        self._is_worker, self._sends_at_exit = True, False

    def send(self, event: Json) -> None:
        self.hold(event, "")

    def hold(self, event: Json, kind: str) -> str:
        """Spool an event as one of held.py's kinds, or as ready to send. Return its name."""
        name = self.outbox.put(self._with_id(event), kind)
        if self._is_worker and "change" in event:
            self.outbox.spool.mark_state_changed()
        if self._is_worker and not self._sends_at_exit:
            self._sends_at_exit = True
            workers.at_exit(lambda: self.outbox.settle(BRIEFLY))  # Its parent may have left the block.
        return name

    def send_unspooled(self) -> None:
        """Wait for what a worker could not write to disk. Nobody else can send it, and a pool ends without warning."""
        if self._is_worker and self.outbox.spool.has_events_in_memory:
            self.outbox.settle(BRIEFLY)

    def replace(self, name: str, event: Json | None) -> None:
        """Send `event` in the place of a held one, or nothing."""
        if event is None:
            self.outbox.spool.remove(name)
        else:
            self.outbox.release(name, self._with_id(event))

    def is_ours(self, record: Json) -> bool:
        return bool(record["id"].startswith(f"{self._id_prefix}-"))

    def is_of_this_start(self, record: Json) -> bool:
        return bool(record["id"].startswith(self.outbox.spool.start))

    def _with_id(self, event: Json) -> Json:
        return {**event, "id": f"{self._id_prefix}-{event['id'][:20]}"}

    def commit(self, events: list[Json], patience: Patience) -> None:
        """Append all of these events now, or raise. They are never spooled, so they cannot arrive later."""
        self.outbox.flush(patience)
        body = events[0] if len(events) == 1 else json.dumps(events).encode()
        patience.retry(lambda: self._apply_reply(self.connection.post(self.run, "/events", body)))

    def records(self, patience: Patience, after: int = 0) -> list[Json]:
        self.outbox.flush(patience)
        return patience.retry(lambda: list(self.connection.records(self.run, after)))

    def state(self, patience: Patience) -> object:
        self.outbox.flush(patience)
        return patience.retry(lambda: self.connection.get(self.run, "/state", path="/state"))["value"]

    def obey(self, patience: Patience | None) -> None:
        """Block while paused and raise on a halt. Without `patience`, an outage leaves the last known status."""
        self._refresh(patience)
        may_suspend = self._control == "pause" and self._suspension.is_possible
        if may_suspend and self.approvals.ask_for_callback_on_resume(patience or Patience(REPLY_TIMEOUT)):
            self._refresh(patience)  # The resume may have come first.
        if may_suspend and self._control == "pause":
            raise self._suspension.for_pause()
        if self._control == "pause":
            log.warning("Run %s is paused. Resume it at %s/", self.run, self.connection.url)
        while self._control == "pause":
            pause = Patience()
            pause.sleep(PAUSE_POLL)
            self._refresh(pause)
        self._suspension.paused = False
        if self._control != "continue":
            raise self.halt()

    def halt(self) -> Stopped:
        record: Json = {}
        with contextlib.suppress(FoldlineError):
            halts = [each for each in self.connection.records(self.run) if each["type"] == "console.halted"]
            record = halts[-1] if halts else {}
        by, reason = record.get("by", "the console"), record.get("data", {}).get("reason")
        if not by.startswith("user:") and "budget" in record.get("data", {}):
            return BudgetSpent(reason or f"Run {self.run} has spent its budget.")
        return Halted(f"Run {self.run} was halted by {by}" + (f": {reason}" if reason else "."))

    def _refresh(self, patience: Patience | None) -> None:
        if patience is not None:
            self.outbox.flush(patience)
            patience.retry(lambda: self._apply_reply(self.connection.get(self.run)))
        elif self.outbox.settle(BRIEFLY):
            with contextlib.suppress(FoldlineError):
                self._apply_reply(self.connection.get(self.run, timeout=BRIEFLY))

    def _apply_reply(self, reply: Json) -> None:
        self._control = reply["control"]
        others_wrote = reply["last_seq"] != self.seen + reply.get("appended", 0)
        if others_wrote and (reply["state_seq"] or 0) > self.seen:
            # Read the records, since `state_seq` alone misses their change when one of ours landed after it.
            records = self.connection.records(self.run, self.seen)
            if any("change" in record and not self.is_ours(record) for record in records):
                self._on_foreign_change()
        self.seen = max(self.seen, reply["last_seq"])
