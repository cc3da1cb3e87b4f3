"""The fold: one record at a time, what it does to the view.

It is a pure function of the records. `Memory` is all that it carries from one to the next besides
the state, and can be saved, so that a long run is taken up again without being read from the start.
"""

from collections.abc import Callable, Iterable, Sequence

import msgspec

from runs.core import changes, times, view
from runs.core.budget import Meter, tightest
from runs.core.changes import DoesNotApply, State
from runs.core.diff import Change, quick_diff
from runs.core.events import REPORTED, approval_id
from runs.core.findings import Notes, Watch
from runs.core.lifecycle import Lifecycle
from runs.core.pairing import CLOSERS, OPENERS, Pairing, Work, outcome_of
from runs.core.records import Record
from runs.core.sightings import Sighting, Sightings, weight_of
from runs.core.usage import Counts, Usage, counts_of, span_of
from runs.core.values import JsonObject, as_text, fingerprint


class Memory(msgspec.Struct):
    seq: int = 0
    state_seq: int = 0
    checkpoint_seq: int = 0
    messages: int = 0
    calls: int = 0
    last_reply: str = ""
    clock: int = 0  # The latest time of any record that is not a span's.
    lifecycle: Lifecycle = msgspec.field(default_factory=Lifecycle)
    pairing: Pairing = msgspec.field(default_factory=Pairing)
    sightings: Sightings = msgspec.field(default_factory=Sightings)
    usage: Usage = msgspec.field(default_factory=Usage)
    meter: Meter = msgspec.field(default_factory=Meter)
    watch: Watch = msgspec.field(default_factory=Watch)

    @property
    def totals(self) -> view.Totals:
        usage = self.usage
        return view.Totals(self.lifecycle.status, self.messages, self.calls, usage.input_tokens, usage.output_tokens)

    def used(self, now: int) -> dict[str, float]:
        return self.meter.used(self.usage.input_tokens + self.usage.output_tokens, now)


class Effect(msgspec.Struct, gc=False):
    """What one record did."""

    time: int  # The runtime's own time if it gave one, else the server's.
    span: JsonObject | None
    notes: Notes
    changes: Sequence[Change] = ()
    failure: str | None = None  # Why its change did not apply.
    message: int | None = None  # The place in the view of the message that it added,
    call: int | None = None  # and of the call that it opened or ended.
    began: Work | None = None
    ended: Work | None = None
    counts: Counts | None = None  # The usage that it states, counted or not.
    retells: int | None = None  # The seq of what it only tells again, from another span.


class Fold:
    def __init__(self, state_at: Callable[[int], State], memory: Memory | None = None) -> None:
        """`state_at` gives the state after an earlier seq. It is asked only when a record needs it."""
        self.state_at = state_at
        self.memory = memory or Memory()
        self.loaded: State | None = None if self.memory.state_seq else changes.EMPTY

    @property
    def state(self) -> State:
        if self.loaded is None:
            self.loaded = self.state_at(self.memory.state_seq)
        return self.loaded

    def try_change(self, change: JsonObject) -> tuple[State, list[Change]]:
        """What a change would do now. Raises DoesNotApply."""
        before = self.state
        after = changes.apply(before, change, self._earlier)
        found = quick_diff(before.value, after.value, change)
        # Storage replays only what made a difference, so 1.0 for 1, or keys in a new order, must leave no trace here.
        return after if found else before, found

    def _earlier(self, seq: int) -> State:
        if seq > self.memory.seq:
            raise DoesNotApply(f"step {str(seq)[:20]} is not an earlier step")
        return self.state_at(seq) if seq else changes.EMPTY

    def step(self, record: Record) -> Effect:
        memory, name = self.memory, record.type
        time = times.micros(record.time or record.first_recorded_at or record.recorded_at)
        effect = Effect(time, span_of(record), Notes())
        if record.change is not None:
            try:
                self.loaded, effect.changes = self.try_change(record.change)
            except DoesNotApply as failure:
                effect.failure = str(failure)
            memory.state_seq = record.seq
        if not memory.seq:
            memory.meter.began = times.micros(record.recorded_at)
        memory.seq = record.seq
        if effect.span is None and (time > memory.clock or memory.seq == 1):
            memory.clock = time

        if name in OPENERS:
            self._begin(record, effect)
        elif name in CLOSERS:
            self._finish(record, effect)
        elif name == "message":
            self._say(record, effect)
        elif name != "state.changed":
            self._steer(record, effect)
        if effect.span and name == "model.responded":
            memory.lifecycle.went_on(effect.time)
        if "usage" in record.data:
            effect.counts = counts_of(record.data)
        if effect.span:
            memory.usage.step_span(effect.span, effect.counts)
        elif effect.counts and name == "model.responded":
            memory.usage.add(effect.counts)
        if record.change is not None:
            memory.watch.changed(record, effect.changes, effect.failure, effect.ended, memory.pairing, effect.notes)
        return effect

    def _begin(self, record: Record, effect: Effect) -> None:
        memory, data, kind = self.memory, record.data, OPENERS[record.type]
        if kind == "tool" and effect.span and (known := memory.sightings.same_call(record, effect.span, effect.time)):
            effect.retells = known.seq
            if data.get("seen_in") == "request":  # It has the call's id and the names of its arguments.
                effect.call = known.call
            return
        name = as_text(data.get("name" if kind == "step" else kind))[:200]
        work = effect.began = Work(kind, record.seq, effect.time, name, record.actor, record.correlation_id)
        memory.pairing.begin(work)
        if kind == "step":
            if effect.span is None:
                memory.watch.drift.step_started(record, name, effect.notes)
            return
        memory.meter.steps += 1
        if kind == "tool":
            work.call = effect.call = self._next_call()
            streak = memory.watch.called(record, work, effect.span is not None, effect.notes)
            memory.meter.repeats = max(memory.meter.repeats, streak)
            if effect.span:
                memory.sightings.add(record, effect.span, work)

    def _finish(self, record: Record, effect: Effect) -> None:
        memory, kind = self.memory, CLOSERS[record.type]
        if kind == "tool" and effect.span and (known := memory.sightings.call_ended_by(record)):
            self._finish_sighted(record, effect, known)
            return
        work = effect.ended = memory.pairing.finish(kind, record)
        if work is None and kind != "step":
            memory.meter.steps += 1
        if kind == "model" and record.data.get("content") not in (None, "", []):
            self._say(record, effect)
        elif kind == "tool":
            outcome = outcome_of(record.data)
            memory.watch.returned(record, work, outcome, effect.notes)
            if work is None or (work.rejected and outcome == "ok"):
                effect.call = self._next_call()
            elif not work.rejected:  # Else the runtime only confirms what the rejection said.
                effect.call = work.call

    def _finish_sighted(self, record: Record, effect: Effect, known: Sighting) -> None:
        """Of the spans that tell how a call ended, the best informed one stands."""
        if weight_of(record) <= known.weight:
            effect.retells = known.seq
            return
        known.weight = weight_of(record)
        work = self.memory.pairing.take("tool", known.ref, known.seq) or known.as_work(as_text(record.data.get("tool")))
        effect.ended, effect.call = work, known.call
        self.memory.watch.returned(record, work, outcome_of(record.data), effect.notes)

    def _next_call(self) -> int:
        self.memory.calls += 1
        return self.memory.calls - 1

    def _say(self, record: Record, effect: Effect) -> None:
        """Add a message, unless it only repeats the model's reply just before it."""
        memory, is_reply = self.memory, record.type != "message"
        if effect.span and (first := memory.sightings.first_telling(record)) != record.seq:
            effect.retells = None if is_reply else first
            return
        may_repeat = memory.last_reply and record.data.get("role") == "assistant"
        said = fingerprint(record.data.get("content")) if is_reply or may_repeat else None
        if is_reply or said != memory.last_reply:
            effect.message = memory.messages
            memory.messages += 1
        memory.last_reply = said if is_reply and said else ""

    def _steer(self, record: Record, effect: Effect) -> None:
        """Everything that is not a call, a step or a message."""
        memory, name, data = self.memory, record.type, record.data
        memory.watch.observed(record, memory.pairing, memory.lifecycle.phase, effect.span is not None, effect.notes)
        memory.lifecycle.step(record, effect.time if effect.span else None)
        # A fork inherits what was spent, so it also inherits what a resume granted. An import could forge that.
        is_inherited = record.origin is not None and record.via is None
        steering = name.removeprefix(REPORTED) if is_inherited else name
        if name == "run.started":
            memory.meter.limits = tightest(memory.meter.limits, data.get("budget"))
        elif name == "checkpoint":
            memory.checkpoint_seq = record.seq
            if "state_sha256" in data:
                memory.watch.checkpoint(record, self.state.value, effect.notes)
        elif steering == "console.halted":
            memory.meter.halted_for = as_text(data.get("budget"))
        elif steering == "console.resumed":
            usage = memory.usage
            if memory.meter.halted_for == "repeats":
                memory.watch.loops.streak = 0
            memory.meter.forgive(usage.input_tokens + usage.output_tokens, times.micros(record.recorded_at))
        elif name.removeprefix(REPORTED) == "approval.rejected":
            work = memory.watch.gates.call_awaiting(approval_id(record), memory.pairing)
            if work and not work.rejected and (work.is_copy or not name.startswith(REPORTED)):
                work.rejected, effect.ended, effect.call = True, work, work.call
                effect.notes.withdraw(work.seq, "in_doubt", "ungated", "ran_unapproved")


class Replay:
    """A whole run folded in memory: the plain form of what storage does with snapshots and indexes."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.states = [changes.EMPTY]
        self.fold = Fold(self.states.__getitem__)
        self.messages: list[JsonObject] = []
        self.calls: dict[int, JsonObject] = {}
        self.findings: dict[tuple[int, str], str] = {}
        for record in records:
            self.step(record)

    def step(self, record: Record) -> Effect:
        effect = self.fold.step(record)
        self.states.append(self.fold.state)
        if effect.message is not None:
            self.messages.append(view.message_of(record))
        if effect.call is not None:
            self.calls[effect.call] = view.call_after(self.calls.get(effect.call), record)
        for key, finding in effect.notes.items():
            if finding is None:
                self.findings.pop(key, None)
            else:
                self.findings[key] = finding.detail
        return effect

    @property
    def view(self) -> JsonObject:
        calls = list(self.calls.values())
        return view.assemble(self.fold.memory.totals, self.fold.state.value, list(self.messages), calls)
