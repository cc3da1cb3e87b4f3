"""The in-process side of a run: loads its history, tracks its state, and records its new events."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from . import workers
from .budget import spent_budget
from .connection import REPLY_TIMEOUT, Connection
from .errors import BudgetSpent, FoldlineError, StepDrift, Unrestorable
from .held import MAY_REPEAT, NEW, WRITE, Repeats, may_repeat
from .history import RELOADED, History
from .link import BRIEFLY, Link
from .outbox import new_event
from .prompt_log import PromptLog
from .replay.playback import Playback
from .state import StateTracker
from .suspension import Suspension
from .values import Json, holds_mask, to_json
from .waiting import Patience


@dataclass
class Scope:
    """A scope for numbering steps: the run itself, or the body of one step."""

    position: str = ""
    name: str | None = None
    count: int = 0

    @property
    def span(self) -> str | None:
        return f"step-{self.position}" if self.position else None


_scopes: ContextVar[dict[Journal, Scope] | None] = ContextVar("foldline_scopes", default=None)


class Journal:
    """One run's history, state and new events. With no connection it is a replay, and sends nothing."""

    def __init__(self, run: str, connection: Connection | None, actor: str | None, resume: bool) -> None:
        self.run = run
        self.actor = actor
        self.lock = threading.RLock()
        self.history = History()
        self.state = StateTracker()
        self.root = Scope()
        self.playback: Playback | None = None
        self.suspension = Suspension()
        self._link = Link(connection, run, self._mark_stale, self._forget_sent, self.suspension) if connection else None
        self._resume = resume
        self._prompts: PromptLog | None = None
        # With `resume=False`, a random prefix keeps step positions apart from those of earlier starts.
        self._series = "" if resume else f"{secrets.token_hex(4)}-"
        self._arriving = False
        self._loaded = False
        self._start: Json | None = None
        self._opened = threading.Event()
        # Until the history is loaded: what to do then with each held event, and the state as those events leave it.
        self._early: list[Callable[[], None]] = []
        self._held_state = StateTracker()
        self.is_worker = self._is_spawned = False
        # Whether the same id would be given in a spawned worker, which runs the program's module again.
        self.is_named = False

    def __reduce__(self) -> tuple[Any, ...]:
        self._check_started()
        link, spool = self.link, self.link.outbox.spool
        waiting = self.suspension.enabled, self.suspension.callback_url
        return _joined, (self.run, link.connection, self.actor, self._resume, spool.folder, spool.start, waiting)

    def become_worker(self) -> None:
        """Go on in a forked child. What the parent holds in memory is the parent's to send."""
        self.lock, self._prompts = threading.RLock(), None
        if self._link:
            self._work_for(self._link.outbox.spool.start)

    def join(self, start: str | None) -> None:
        """Record for a `with` block in another process, from a process that shares no memory with it."""
        self._start, self._is_spawned = new_event("run.started"), True
        self._work_for(start)
        workers.watch_forks(self)

    def _work_for(self, start: str | None) -> None:
        if not self._opened.is_set():
            self.state.stale = not self._held_state.is_written
            self.state.value = self._held_state.value
        self.is_worker, self._early, self._opened = True, [], threading.Event()
        self._opened.set()
        self.link.become_worker(start)

    @property
    def replaying(self) -> bool:
        return self._link is None

    @property
    def link(self) -> Link:
        if self._link is None:
            raise StepDrift("A replay runs nothing, and this call is not a recorded step. Put it in `run.step`.")
        return self._link

    @property
    def scope(self) -> Scope:
        return (_scopes.get() or {}).get(self, self.root)

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        token = _scopes.set({**(_scopes.get() or {}), self: scope})
        try:
            yield
        finally:
            _scopes.reset(token)

    def next_position(self, key: str | None) -> str:
        """The next step's position: "3", "3.1" for one within step 3, or "#…" for one with a key."""
        scope = self.scope
        if key is not None:
            return "#" + hashlib.sha256(json.dumps(str(key)).encode()).hexdigest()[:16]
        if scope is self.root and (self._is_spawned or self._may_join):
            raise FoldlineError(
                "A step or a gate in a worker needs `key=`, since it has no place in the parent's order."
            )
        with self.lock:
            scope.count += 1
            return f"{scope.position}.{scope.count}" if scope.position else f"{self._series}{scope.count}"

    def open(self, start: Json, records: Iterable[Json] | None) -> None:
        """Load the history, unless `records` gives it, in the background: recording must not wait for it."""
        if self._start is not None:
            raise FoldlineError("This Run has been used. To start it again, make a new Run with the same id.")
        self._start = start
        workers.watch_forks(self)
        if self._link:
            self._link.outbox.spool.take_state_changed()
        if records is None:
            self.link.outbox.held.begin(self._resume)
            self._hold(start)
            threading.Thread(target=self._try_loading, name="foldline-open", daemon=True).start()
        else:
            self._early.append(lambda: self._add(start))
            self._take_history(records)
            self._release()

    def ready(self, patience: Patience | None) -> None:
        """Wait for the history to load. Without `patience`, wait briefly and then go on without it."""
        self._check_started()
        if not self._opened.wait(BRIEFLY if patience is None else min(patience.left, 30)):
            # Wait longer for a long history that has begun to arrive.
            self._opened.wait(REPLY_TIMEOUT if self._arriving else 0)
            self._release()
        if patience is not None and not self._loaded:
            self._take_history(self.link.records(patience))

    def record(self, type: str, data: Json | None = None, **fields: Any) -> None:
        scope = self.scope
        event = new_event(type, data, **{"actor": self.actor, "step": scope.name, "parent_id": scope.span, **fields})
        self._check_started()
        with self.lock:
            if self._opened.is_set():
                self._add(event)
            else:
                self._hold(event)
        if self._link:
            self._link.send_unspooled()

    def record_prompt(self, type: str, data: Json, prompt: dict[str, list[Json]], **fields: Any) -> None:
        """Record an event with a prompt, less what the run holds already. That takes its history."""
        if self.replaying:
            return
        self.ready(None)
        with self.lock:
            log = self._prompts = self._prompts or PromptLog(self.history.prompts)
            id, encoded = log.encode(prompt)
            self.record(type, {**data, "prompt": data.get("prompt", {}) | encoded}, id=id, **fields)

    def commit(self, events: list[Json], patience: Patience) -> None:
        self.link.commit(events, patience)
        with self.lock:
            for event in events:
                self.history.note(event)

    def set_state(self, value: Any, **fields: Any) -> None:
        scope, value = self.scope, to_json(value)
        in_step = scope is not self.root
        event = new_event(
            "state.changed", **{"actor": self.actor, "step": scope.name, "parent_id": scope.span, **fields}
        )
        self._check_started()
        with self.lock:
            if self.is_worker:  # It cannot know what the others wrote, so it sends the whole state.
                self._add({**event, "change": {"snapshot": value}})
                self.state.value, self.state.from_log, self.state.stale = value, False, False
            elif self._opened.is_set():
                self._notice_workers()
                self._send_change(self.state.write(value, in_step), event)
            else:
                self._hold_write(event, value, in_step)
        if self._link:
            self._link.send_unspooled()

    def get_state(self, patience: Patience) -> Any:
        self.ready(None)
        self._notice_workers()
        if self.state.stale and self.state.live:
            self.state.stale = False
            try:
                value = self.link.state(patience)
            except BaseException:
                self.state.stale = True
                raise
            with self.lock:
                self.state.adopt(value)
            # Record the reload, so that a resume shows the program this change at the same point.
            if not self.is_worker:
                self.record(RELOADED)
        if self.state.from_log and holds_mask(self.state.value):
            raise Unrestorable(
                "The state was read back from the log, where a secret in it is masked. "
                "Keep secrets out of the state, or call `run.set_state` with the real values."
            )
        return to_json(self.state.value)

    def checkpoint(self, label: str | None) -> None:
        self._check_started()
        with self.lock:
            if self._opened.is_set():
                self._notice_workers()
                self.state.keep_checkpoint()
            else:
                self._early.append(self.state.keep_checkpoint)
        self.record("checkpoint", {"label": label} if label else None)

    def revert(self, reason: str, span: str, patience: Patience, **fields: Any) -> None:
        """Log a failed evaluation, which restores the last checkpoint or else the state before the step."""
        checkpoint, began = self.history.checkpoint_seq, self.history.last_step_seq
        for record in self.link.records(patience, after=self.history.last_seq):
            if record["type"] == "checkpoint":
                checkpoint = record["seq"]
            elif record["type"] == "step.started" and record.get("correlation_id") == span:
                began = record["seq"]
        with self.lock:
            self.record(
                "evaluation", {"ok": False, "reason": reason}, change={"revert_to": checkpoint or began}, **fields
            )
            self.state.restore_checkpoint()

    def replay_until(self, seq: int) -> None:
        with self.lock:
            self._send_change(self.state.replay_until(seq))

    def skip(self, steps: int, seq: int) -> None:
        """Pass the steps inside a tool's body, which a replay does not run."""
        with self.lock:
            self.root.count = max(self.root.count, steps)
            if steps:
                self.replay_until(seq)

    def go_live(self) -> None:
        with self.lock:
            self._send_change(self.state.go_live())

    def keep_state(self) -> None:
        """Stop catching up, and take the state as the log has it: the program will not repeat the writes."""
        with self.lock:
            if not self.state.live:
                self.state.adopt(self.history.state_at(self.history.last_seq))
                self.go_live()

    def obey(self, patience: Patience | None = None, new_step: bool = False) -> None:
        self.ready(None)
        self.link.obey(patience)
        if reason := spent_budget(self.history, datetime.now(timezone.utc), new_step):
            raise BudgetSpent(reason)

    @property
    def _may_join(self) -> bool:
        return self._start is None and self.is_named and workers.in_worker()

    def _check_started(self) -> None:
        if self._may_join:
            with self.lock:
                if self._start is None:
                    self.join(None)
        if self._start is None:
            hint = " To use it in a worker, pass it as an argument or give it an id." if workers.in_worker() else ""
            raise FoldlineError(f"This run has not started. Use it in a `with` block.{hint}")

    def _try_loading(self) -> None:
        try:
            with contextlib.suppress(FoldlineError):
                if self.link.outbox.settle(30):
                    records = []
                    for record in self.link.connection.records(self.run):
                        self._arriving = True
                        records.append(record)
                    self._take_history(records)
        finally:
            self._release()

    def _take_history(self, records: Iterable[Json]) -> None:
        with self.lock:
            if self._loaded:
                return
            history = History()
            for record in records:
                ours = self._link is not None and self._link.is_of_this_start(record)
                if ours and self.is_worker and not self._is_spawned:
                    break  # Else it could take a step of another forked worker, in the same position, for its own.
                history.add(record, ours)
            self.history, self._loaded = history, True
            if not self.is_worker:
                self.state.begin(
                    history, self.replaying or (self._resume and (bool(history.steps) or history.suspended))
                )
            if self._link:
                if not self._opened.is_set():
                    self._link.outbox.held.repeats = Repeats(history if self._resume else History())
                    # Sending an earlier start's events showed changes, which the history now has.
                    self.state.stale &= self._link.seen > history.last_seq
                self._link.seen = max(self._link.seen, history.last_seq)
            if self._opened.is_set() and self._start:
                history.start(self._start)

    def _release(self) -> None:
        with self.lock:
            if self._opened.is_set() or self._start is None:
                return
            self.history.start(self._start)
            for action in self._early:
                action()
            self._early.clear()
            self._held_state = StateTracker()
            self._opened.set()
            if self._link:
                self._link.outbox.held.opening = False
                self._link.outbox.wake()

    def _hold(self, event: Json) -> None:
        """Spool an event that must wait for the history, since it may duplicate a record there."""
        name = self.link.hold(event, MAY_REPEAT if self._resume and may_repeat(event) else NEW)
        self._held_state.stale |= "change" in event
        self._early.append(lambda: self._add(event, name))

    def _hold_write(self, event: Json, value: Any, in_step: bool) -> None:
        """Spool a write in a form that needs no history. Once that is loaded, the real change takes its place."""
        draft = self._held_state.write(value, in_step)
        name = draft and self.link.hold({**event, **draft}, WRITE if self._resume else NEW)

        def write() -> None:
            fields = self.state.write(value, in_step)
            if name:
                self.link.replace(name, fields and {**event, **fields})
            else:
                self._send_change(fields, event)

        self._early.append(write)

    def _add(self, event: Json, name: str | None = None) -> None:
        """Record an event unless it is a repeat. It has a `name` if it is held in the spool already."""
        if self._link is None:
            if self.playback:
                self.playback.note(event)
            return
        held = self._link.outbox.held
        with held.lock:
            if self._resume and held.is_repeat(event):
                if name:
                    self._link.replace(name, None)
                return
            if self._resume and held.must_wait(event):
                name = name or self._link.hold(event, MAY_REPEAT)
            elif name:
                self._link.outbox.release(name)
            else:
                self._link.send(event)
        self.history.note(event)
        if "change" in event:
            self.state.stale = True

    def _notice_workers(self) -> None:
        if self._link and not self.is_worker and self._link.outbox.spool.take_state_changed():
            self.state.stale = True

    def _send_change(self, fields: Json | None, event: Json | None = None) -> None:
        if fields is not None and self._link and not self.is_worker:
            self._link.send({**(event or new_event("state.changed", actor=self.actor)), **fields})

    def _forget_sent(self) -> None:
        """The server refused an event, so nothing may build on what that held."""
        self.state.forget_sent()
        self._prompts = None

    def _mark_stale(self) -> None:
        self.state.stale = True


@functools.lru_cache(maxsize=64)
def _joined(
    run: str,
    connection: Connection,
    actor: str | None,
    resume: bool,
    folder: Path | None,
    start: str,
    waiting: tuple[bool, str | None],
) -> Journal:
    """A pickled journal in its worker. A pool pickles it for each task, and they share one."""
    journal = Journal(run, connection, actor, resume)
    journal.link.outbox.spool.folder = folder
    journal.suspension.enabled, journal.suspension.callback_url = waiting
    journal.join(start)
    return journal
