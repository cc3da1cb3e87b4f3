"""The run's tool calls, and which call a new report is about.

Up to three kinds of source report one call, in any order. The run's `own` events come from its runtime or its gate.
The tool's span is `traced`. A model's reply only `asked` for it. Spans also quote results: `data.seen_in` is
`history`, `decision` or `skipped` on those, `request` on a model's call, and absent on what the tool's own span gives.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator

import msgspec

from runs.core.fold.arguments import Arguments

# How late a report may be, in calls, and still join its call. Until a run has spans, it is likely never to get any.
_KEPT, _KEPT_WITHOUT_SPANS = 20_000, 1000
_NEIGHBOURS = 32


class Report(msgspec.Struct, array_like=True, gc=False):
    """What one source says of a call."""

    seq: int
    ref: str | None  # The call's id in that source.
    span: str | None  # The span that it is, or that it ran inside.
    start: int
    end: int
    args: Arguments
    has_args: bool
    rule: str = ""  # Why the policy wanted an approval, if it did.
    is_allowed: bool = False  # A rule of the policy allows it.
    is_timed: bool = True  # Its times are by the runtime's clock, and not the server's.
    is_undated: bool = False  # It has only the time at which it was imported.
    outcome: str = ""
    gates: tuple[str, ...] = ()  # The requests that a client made inside the span, each by its id or its parent's.

    @property
    def args_seq(self) -> int:
        """The seq of the record that holds its arguments, or 0."""
        return self.seq if self.has_args else 0

    def covers(self, time: int) -> bool:
        return self.start <= time <= self.end


class Result(msgspec.Struct, array_like=True, gc=False):
    seq: int
    source: str  # `own`, `span`, `gate` for a rejection, or the record's `seen_in`.
    outcome: str
    duration: int | None = None


class Alarm(msgspec.Struct, array_like=True, gc=False):
    """A finding that a call ran without the approval that it needed."""

    seq: int
    kind: str
    detail: str
    related: tuple[int, ...] = ()


class Call(msgspec.Struct, array_like=True, gc=False):
    seq: int  # Of its first record, and its key.
    row: int  # The seq of its timeline row.
    tool: str
    time: int
    is_copy: bool
    index: int | None = None  # In the view's `calls`.
    asked: Report | None = None
    own: Report | None = None
    traced: Report | None = None
    tracers: tuple[str, ...] = ()  # The instrumentations that gave it a span. Each may give one.
    result: Result | None = None  # The most reliable so far.
    approval: str | None = None
    earlier: tuple[str, ...] = ()  # The approvals that it ran under before it asked again.
    is_held: bool = False  # It was logged first and asked about next, so it had not begun.
    announced_by: str | None = None  # The span that has begun it, and whose result is yet to come.
    skipped: Report | None = None  # Its span, if a gate inside that ran nothing, as when it answers from the log.
    is_suspected: bool = False  # All that ties it to its approval is that it is the very call which was refused.
    executed: Arguments | None = None  # What its own result says that it ran with, and that record's seq.
    executed_seq: int = 0
    own_alarm: Alarm | None = None  # What was wrong when its own events were logged.
    raised: Alarm | None = None

    @property
    def rule(self) -> str:
        """Why the policy wanted an approval, going by any of its reports."""
        traced, own, asked = self.traced, self.own, self.asked
        return (traced and traced.rule) or (own and own.rule) or (asked and asked.rule) or ""


class Calls(msgspec.Struct):
    by_seq: dict[int, Call] = {}
    by_name: dict[str, list[int]] = {}  # By the ids of calls and spans, and by the values of arguments.
    by_tool: dict[str, list[tuple[int, int]]] = {}  # Time and seq, in order.
    announced: set[int] = set()
    has_own: bool = False
    has_spans: bool = False
    forget_at: int = 2 * _KEPT_WITHOUT_SPANS

    def add(self, call: Call) -> Call:
        if len(self.by_seq) >= self.forget_at:
            self._forget()
        self.by_seq[call.seq] = call
        insort(self.by_tool.setdefault(call.tool, []), (call.time, call.seq))
        return call

    def name(self, call: Call, *names: str | None) -> None:
        for name in filter(None, names):
            known = self.by_name.setdefault(name, [])
            if call.seq not in known[-_NEIGHBOURS:]:
                known.append(call.seq)

    def named(self, *names: str | None) -> list[Call]:
        """The calls under any of these names. Of those that share an id, only the latest are looked at."""
        return self._at(seq for name in filter(None, names) for seq in self.by_name.get(name, [])[-_NEIGHBOURS:])

    def near(self, tool: str, *times: int) -> list[Call]:
        return self._at(seq for time in times for seq in neighbours(self.by_tool.get(tool, []), time))

    def _at(self, seqs: Iterable[int]) -> list[Call]:
        return [self.by_seq[seq] for seq in dict.fromkeys(seqs) if seq in self.by_seq]

    def _forget(self) -> None:
        kept = _KEPT if self.has_spans else _KEPT_WITHOUT_SPANS
        for seq, call in list(self.by_seq.items())[:-kept]:
            if not (call.announced_by or (call.own and not call.own.outcome)):
                del self.by_seq[seq]
        left = self.by_seq
        self.by_name = {name: seqs for name, old in self.by_name.items() if (seqs := [n for n in old if n in left])}
        self.by_tool = {tool: new for tool, old in self.by_tool.items() if (new := [n for n in old if n[1] in left])}
        self.forget_at = len(left) + max(kept, len(left))


def neighbours(by_time: list[tuple[int, int]], time: int) -> Iterator[int]:
    """The seqs nearest to a time, in a sorted list of times and seqs."""
    at = bisect_left(by_time, (time,))
    return (seq for _, seq in by_time[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS])
