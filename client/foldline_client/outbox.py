"""The sender of one run: a thread posts its spooled events in order and in batches, and retries until they arrive.

The spool is the queue, so it also sends what workers and earlier processes put there.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import threading
import time
from collections.abc import Callable
from datetime import datetime, timezone
from uuid import uuid4

from .connection import Connection
from .errors import ServerError, Unavailable
from .held import HeldEvents
from .spool import Spool, kind_of, released, spool_folder, start_of
from .values import Json, describe, present, to_json
from .waiting import Patience, backoff, log

BATCH_EVENTS = 500
BATCH_BYTES = 4 << 20
GATHER_SECONDS = 0.05
# Longer, so that the workers of a large pool do not all send the same events.
WORKER_GATHER_SECONDS = 1.0
WATCH_SECONDS = 0.25
REFUSED_PREFIX = "refused-"


def new_event(type: str, data: Json | None = None, **fields: object) -> Json:
    """Make an event. Its id and time are fixed now, so that every retry sends the same event."""
    event = {"id": uuid4().hex, "type": type, "time": datetime.now(timezone.utc).isoformat()}
    return {**event, **to_json(present(data=data or None, **fields))}


class Outbox:
    def __init__(
        self,
        connection: Connection,
        run: str,
        spool: Spool | None = None,
        on_sent: Callable[[Json], None] = lambda reply: None,
        on_refused: Callable[[], None] = lambda: None,
    ) -> None:
        self._connection = connection
        self._run = run
        self.spool = spool or Spool(spool_folder(connection), run)
        self.held = HeldEvents(connection, run, self.spool)
        self._on_sent = on_sent
        self._on_refused = on_refused
        self._gather = GATHER_SECONDS
        self._reset()

    def _reset(self) -> None:
        self._changed = threading.Condition()
        # Each event and each wait asks for a pass over the spool. `_done` is the last request that one has met.
        self._asked = self._done = 0
        self._sender: threading.Thread | None = None
        self._hurry = threading.Event()
        self._closed = False
        self._tries = 0
        self._changes: set[str] = set()
        self._may_differ: set[str] = set()
        self.trouble: Unavailable | ServerError | None = None

    def become_worker(self, start: str | None) -> None:
        self._reset()
        self._gather = WORKER_GATHER_SECONDS
        self.spool.become_worker(start)
        self.held.become_worker()

    def put(self, event: Json, hold: str = "", may_differ: bool = False) -> str:
        """Spool an event, and return its name. With `may_differ`, another text under its id counts as this event."""
        encoded = self._encode(event)
        with self._changed:
            name = self.spool.add(encoded, hold)
            if "change" in event:
                self._changes.add(released(name))
            if may_differ:
                self._may_differ.add(name)
            self.wake()
        return name

    def release(self, name: str, event: Json | None = None) -> None:
        self.spool.release(name, None if event is None else self._encode(event))

    def wake(self) -> int:
        """Ask for a pass over the spool, and return the request's number."""
        with self._changed:
            self._asked += 1
            self._start()
            return self._asked

    def settle(self, seconds: float) -> bool:
        """Wait up to `seconds` for the queued events to be sent, unless the server is known to be unreachable."""
        with self._changed:
            if self.trouble is None and not self._drain(self._goal(), seconds):
                self.trouble = self.trouble or self._no_reply_error()
            return self.trouble is None

    def flush(self, patience: Patience) -> None:
        """Return once the server has every event so far, or raise."""
        goal = self._goal()

        def attempt() -> None:
            while not self._drain(goal, 1.0):
                if self.trouble is not None:
                    raise self.trouble
                if not patience.left:
                    raise self._no_reply_error()

        patience.retry(attempt)

    def close(self, seconds: float) -> bool:
        """Try once more to send, then stop. Undelivered events stay in the spool."""
        delivered = self._drain(self._goal(), seconds)
        with self._changed:
            self._closed = True
            self._hurry.set()
        self.held.close()
        if not delivered and self.spool.folder:
            log.warning(
                "Events of run %s are not sent yet. They go when it is next started, or with "
                "`foldline-client flush %s`.",
                self._run,
                self.spool.folder,
            )
        return delivered

    def _encode(self, event: Json) -> bytes:
        try:
            return json.dumps(event).encode()
        except ValueError as error:  # An integer with more digits than Python will print.
            self._on_refused()
            return _error_event(event["id"].encode(), str(error))

    def _no_reply_error(self) -> Unavailable:
        return Unavailable(f"Foldline at {self._connection.url} is not answering.")

    def _goal(self) -> int:
        return 0 if self.spool.is_empty() else self.wake()

    def _drain(self, goal: int, seconds: float) -> bool:
        """Wait until request `goal` is met, a new attempt has failed or the time is up."""
        with self._changed:
            if self._done < goal:
                tries = self._tries
                self._start()
                self._hurry.set()
                self._changed.wait_for(lambda: self._done >= goal or (self.trouble and self._tries > tries), seconds)
            return self._done >= goal

    def _start(self) -> None:
        self._closed = False
        if self._sender is None or not self._sender.is_alive():
            self._sender = threading.Thread(target=self._send_all, name="foldline-outbox", daemon=True)
            # At the interpreter's exit no thread can start. The events stay in the spool.
            with contextlib.suppress(RuntimeError):
                self._sender.start()

    def _send_all(self) -> None:
        failures, pause = 0, self._gather
        while True:
            self._hurry.wait(backoff(failures) if failures else pause)
            with self._changed:
                # While it checks for repeats, it stays to look for the events that workers hold.
                if self._closed or (self._done == self._asked and not self.held.is_owner and not failures):
                    self._sender = None
                    return
                self._hurry.clear()
                asked = self._asked
            is_complete, trouble = self._try()
            if trouble and not failures:
                log.warning("%s Events of run %s are kept until it takes them.", trouble, self._run)
            failures = failures + 1 if trouble else 0
            with self._changed:
                is_idle = asked == self._done == self._asked
                pause = WATCH_SECONDS if is_idle or not is_complete else self._gather
                self._done = asked if is_complete else self._done
                self.trouble = trouble
                self._tries += 1
                self._changed.notify_all()
            if isinstance(trouble, Unavailable):
                time.sleep(trouble.retry_after)

    def _try(self) -> tuple[bool, Unavailable | ServerError | None]:
        try:
            return self._send_spooled(), None
        except (Unavailable, ServerError) as error:
            return False, error
        except OSError as error:
            return False, Unavailable(f"Foldline's spool cannot be read ({describe(error)}).")

    def _send_spooled(self) -> bool:
        """One pass over the spool. False if events of ours wait for another process to check them."""
        self.held.close_if_done()
        ready: list[str] = []
        checked: dict[str, bool] = {}
        changes, spooled = self._changes.copy(), self.spool.leftovers()
        self._notice_refusals(changes - set(map(released, spooled)))
        for name in spooled:
            start = start_of(name)
            if kind_of(name) and start not in checked:
                # Send first, since what comes before is part of the past that it is checked against.
                self._send(ready)
                ready, checked[start] = [], self.held.check(start)
            if checked.get(start, True):
                ready.append(released(name))
        self._send(ready)
        return checked.get(self.spool.start, True) or self.held.opening

    def _send(self, names: list[str]) -> None:
        position = 0
        while position < len(names):
            batch = self._read_batch(names[position : position + BATCH_EVENTS])
            self._deliver(batch)
            position += len(batch)

    def _read_batch(self, names: list[str]) -> list[tuple[str, bytes]]:
        batch, size = [], 0
        for name in names:
            batch.append((name, self.spool.read(name)))
            size += len(batch[-1][1])
            if size >= BATCH_BYTES:
                break
        return batch

    def _deliver(self, batch: list[tuple[str, bytes]]) -> None:
        try:
            has_others_change = any(b'"change"' in event and not self.spool.is_ours(name) for name, event in batch)
            self._post([event for _, event in batch if event], has_others_change)
        except ServerError as error:
            if not _is_about_the_event(error):
                raise
            if len(batch) > 1:
                # A batch is all or nothing, so halve it until the bad event is isolated.
                self._deliver(batch[: len(batch) // 2])
                self._deliver(batch[len(batch) // 2 :])
                return
            if error.status != 409 or batch[0][0] not in self._may_differ:
                self._report_bad_event(*batch[0], error)
        for name, _ in batch:
            self.spool.remove(name)
            self._changes.discard(name)
            self._may_differ.discard(name)

    def _post(self, events: list[bytes], has_others_change: bool = False) -> None:
        if events:
            reply = self._connection.post(self._run, "/events", b"[" + b",".join(events) + b"]")
            # What we append is taken for our own, and another process's change must not be.
            self._on_sent({**reply, "appended": 0} if has_others_change else reply)

    def _notice_refusals(self, gone: set[str]) -> None:
        """Look for changes of ours that another process sent, and that the server refused."""
        for name in gone:
            self._changes.discard(name)
            if self.spool.was_refused(name):
                self._on_refused()

    def _report_bad_event(self, name: str, event: bytes, error: ServerError) -> None:
        self._on_refused()
        self._post([_error_event(event, str(error))])
        kept = self.spool.set_aside(name)
        log.warning("Foldline refused an event of run %s: %s%s", self._run, error, f" It is in {kept}." if kept else "")


def _is_about_the_event(error: ServerError) -> bool:
    return error.status == 413 or (error.status in (400, 409, 422) and bool(error.code)) or "reserved" in error.code


def _error_event(event: bytes, why: str) -> bytes:
    """An `error` event that stands in for a refused one. Its id derives from that event, so retries add one only."""
    data = {"code": "event_refused", "message": f"An event could not be recorded: {why}"}
    name = hashlib.sha256(event + why.encode(errors="replace")).hexdigest()[:24]
    return json.dumps({"id": REFUSED_PREFIX + name, "type": "error", "data": data}).encode()
