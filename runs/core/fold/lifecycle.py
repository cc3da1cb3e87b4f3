"""Whether a run is running, paused, halted or over. What its runtime says of that outranks any trace."""

import msgspec

from runs.core.events.records import Record
from runs.core.events.types import REPORTED
from runs.core.fold.effect import Effect
from runs.core.fold.pairing import duration_of, outcome_of
from runs.core.json.values import JsonObject, as_text

STATUSES = ("running", "waiting", "paused", "halted", "completed", "failed")
ENDINGS = ("run.completed", "run.failed")

_PHASES = {"run.started": "running", "run.interrupted": "waiting", "run.completed": "completed", "run.failed": "failed"}
_HOLDS = {"console.paused": "paused", "console.halted": "halted", "console.resumed": ""}
_KIND_KEYS = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind")
_PARENT_FLAGS, _PARENT_IS_LOCAL = 0x300, 0x100
_MOST_HIDDEN = 1000


class TraceExtent(msgspec.Struct, array_like=True, gc=False):
    """When the model, tool and agent spans of a trace with no root so far began and ended."""

    start: int
    end: int
    agents_start: int = 0
    agents_end: int = 0
    has_failed: bool = False


class Lifecycle(msgspec.Struct):
    own_phase: str = ""  # What the runtime last said of itself.
    own_seq: int = 0  # Where it first did, and where it last did.
    last_own_seq: int = 0
    span_phase: str = "running"
    has_own_events: bool = False
    hold: str = ""  # "paused" or "halted", by a person or a budget.
    reported_hold: str = ""  # The same from an import or a fork. It shows in the status, but controls nothing.
    span_times: dict[str, int] = {}  # The latest time at which a span put the run in each phase.
    span_seqs: list[tuple[int, bool]] = []  # Those records, and whether each is a failure, until `own_seq` is set.
    model_time: int = 0  # The latest time at which a span called a model.
    traces: dict[str, TraceExtent | None] = {}  # None once a root span has ended it.
    agent_endings: dict[str, tuple[int, str]] = {}  # The time and phase at which an agent's span ends each trace.

    @property
    def phase(self) -> str:
        return self.own_phase or self.span_phase

    @property
    def control(self) -> str:
        return {"paused": "pause", "halted": "halt"}.get(self.hold, "continue")

    @property
    def ended(self) -> bool:
        """Whether nothing more is to come. A trace cannot say that of a run that has events of its own."""
        return (self.own_phase if self.has_own_events else self.phase) in ("completed", "failed")

    def apply(self, record: Record, effect: Effect) -> None:
        name = record.type
        if name == "run.started" and record.seq == 1 and record.via and not record.time and effect.span is None:
            return  # An imported trace whose spans are still to come has only its heading.
        if name in _PHASES and effect.span is None:
            self._apply_own(record, effect)
        elif name in _PHASES and effect.span:
            self._apply_root(record, effect, as_text(effect.span.get("trace")))
        elif name.startswith(REPORTED):
            self.reported_hold = _hold_after(self.reported_hold, name.removeprefix(REPORTED))
        else:
            self.hold = _hold_after(self.hold, name)
        if name in ("console.resumed", "console.forked", "reported.console.forked"):
            self.reported_hold = ""

    def _apply_own(self, record: Record, effect: Effect) -> None:
        self.own_phase, self.own_seq = _PHASES[record.type], self.own_seq or record.seq
        self.last_own_seq = record.seq
        for seq, is_failure in self.span_seqs:
            effect.correct(seq, duplicate_of=record.seq)
            if is_failure:
                effect.withdraw_error(seq)
        self.span_seqs = []

    def _apply_root(self, record: Record, effect: Effect, trace: str) -> None:
        if self.own_seq:
            effect.duplicate_of = self.last_own_seq
            return
        phase = _PHASES[record.type]
        if len(self.span_seqs) < _MOST_HIDDEN:
            self.span_seqs.append((record.seq, phase == "failed"))
        self.span_times[phase] = max(effect.time, self.span_times.get(phase, 0))
        if record.type in ENDINGS:
            self.traces[trace] = None
            self.agent_endings.pop(trace, None)
        self._phase_from_spans()

    def note_span(self, record: Record, span: JsonObject, time: int) -> None:
        """Note a model's, a tool's or a step's span."""
        if self.own_seq:
            return
        data, is_step = record.data, record.type == "step.finished"
        if record.type == "model.responded":  # It ends any pause before it.
            self.model_time = max(self.model_time, time)
            if "waiting" in self.span_times:
                self._phase_from_spans()
        if is_step and not _is_agent(data):
            return
        took = duration_of(data) or 0
        start = time - took if record.type == "tool.result" else time
        trace = as_text(span.get("trace"))
        if (extent := self.traces.setdefault(trace, TraceExtent(start, start))) is None:
            return
        extent.start, extent.end = min(extent.start, start), max(extent.end, start)
        flags = span.get("flags")
        if is_step and not (isinstance(flags, int) and flags & _PARENT_FLAGS == _PARENT_IS_LOCAL):
            extent.agents_start = min(extent.agents_start or start, start)
            if start + took >= extent.agents_end:
                extent.agents_end, extent.has_failed = start + took, outcome_of(data) == "failed"
        # Its parent may be in a service that sends nothing here. Work outside it shows that it is not the outermost.
        if 0 < extent.agents_start <= extent.start and extent.end <= extent.agents_end:
            ending = (extent.agents_end, "failed" if extent.has_failed else "completed")
            if ending != self.agent_endings.get(trace):
                self.agent_endings[trace] = ending
                self._phase_from_spans()
        elif self.agent_endings.pop(trace, None):
            self._phase_from_spans()

    def _phase_from_spans(self) -> None:
        """Take the phase from the latest span by its own time, since spans arrive in any order."""
        latest = {"running": 0, **self.span_times}
        for time, phase in self.agent_endings.values():
            latest[phase] = max(time, latest.get(phase, 0))
        paused = latest.pop("waiting", 0)
        self.span_phase = max(latest, key=lambda phase: (latest[phase], STATUSES.index(phase)))
        # The span around a pause ends after it, and as a success.
        has_failed_since = latest.get("failed", 0) >= paused
        if paused and paused >= latest["running"] and paused > self.model_time and not has_failed_since:
            self.span_phase = "waiting"


def _is_agent(data: JsonObject) -> bool:
    attributes = data.get("attributes")
    if not isinstance(attributes, dict):
        return False
    return any(as_text(attributes.get(key)).lower() in ("invoke_agent", "agent") for key in _KIND_KEYS)


def _hold_after(hold: str, event_type: str) -> str:
    """The hold after an event. A pause does not lift a halt."""
    return hold if hold == "halted" and event_type == "console.paused" else _HOLDS.get(event_type, hold)
