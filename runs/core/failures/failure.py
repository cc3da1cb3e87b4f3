"""One failed record, and the group that it falls in."""

import hashlib
import re

import msgspec

from runs.core.events.records import Record
from runs.core.events.types import CLOSERS
from runs.core.failures.headlines import error_text, headline
from runs.core.failures.patterns import LONGEST, key_of, pattern_of
from runs.core.fold.effect import Effect
from runs.core.periods import HOUR
from runs.core.problems import Problem
from runs.core.text import clip
from runs.core.timeline.entries import EntryRow

GROUP_ID = re.compile(r"[0-9a-f]{16}")
NO_TEXT = "No error was logged"
KINDS = CLOSERS | {"error": "error", "run.failed": "run"}

_WORD = re.compile(r"\b(?:[^\W\d_]++|[45][0-9][0-9])\b")
_TYPE = re.compile(r"^(?:[\w.]{0,100}(?:Error|Exception|Failure)\w{0,20}: )+")
_END = 500


class FailureRow(msgspec.Struct, gc=False):
    """The columns of `runs.models.Failure`, which describes them."""

    seq: int
    kind: str
    name: str
    began: int
    time: int
    begin_seq: int | None
    is_span: bool
    ref: str | None
    parent: str | None
    live_at: int | None
    words: str = ""
    gist: str = ""
    line: str = ""
    pattern: str = ""
    group: str = ""
    cause: int | None = None
    successes: int = 0
    is_withdrawn: bool = False
    is_inherited: bool = False
    is_fatal: bool = False

    def describe(self, line: str, pattern: str, gist: str, words: str) -> None:
        self.line, self.pattern, self.gist, self.words = line, pattern, gist, words
        place = "\n".join([*where(self.kind, self.name), key_of(pattern)])
        self.group = hashlib.sha256(place.encode()).hexdigest()[:16]


def check_group_id(name: str, text: str) -> str:
    if not GROUP_ID.fullmatch(text):
        raise Problem("bad_parameter", f"{name} must be a failure group's id of 16 hex digits, not {text[:40]!r}.")
    return text


def where(kind: str, name: str) -> tuple[str, str]:
    """A tool, a model or a step with its name, or the run. An `error` event is its step's, if it names one."""
    return (("step" if name else "run") if kind == "error" else kind), name


def title_of(name: str, pattern: str) -> str:
    return f"{name}: {pattern or NO_TEXT}" if name else pattern or NO_TEXT


def failure_of(record: Record, effect: Effect, entry: EntryRow, clock: int) -> FailureRow | None:
    """The failure that a record with the outcome `failed` reports, unless the fold lets another report stand."""
    kind = KINDS.get(record.type)
    if kind is None or entry.duplicate_of or (kind == "tool" and effect.call is None):
        return None
    began, time = times_of(record, effect, entry, clock)
    row = FailureRow(
        record.seq,
        kind,
        name_of(kind, entry),
        began,
        time,
        entry.begin_seq,
        bool(effect.span),
        entry.ref,
        entry.parent,
        entry.recorded if _is_live(record, entry.recorded - time) else None,
    )
    text = error_text(record.type, record.data)
    line = headline(text)
    ends = text if len(text) <= 2 * _END else f"{text[:_END]} {line} {text[-_END:]}"
    row.describe(clip(line, LONGEST), pattern_of(line), words_of(_TYPE.sub("", line)[:_END]), words_of(ends))
    return row


def _is_live(record: Record, age: int) -> bool:
    """Whether a runtime sent it, or a file that is being followed. A log with no times may be of any age."""
    return not record.is_copy or (record.origin is None and record.time is not None and age < HOUR)


def name_of(kind: str, entry: EntryRow) -> str:
    name = "" if kind == "run" else (entry.step if kind == "error" else entry.name) or ""
    return pattern_of(name) if kind in ("step", "error") else name  # A step's name may hold an id or a URL.


def times_of(record: Record, effect: Effect, entry: EntryRow, clock: int) -> tuple[int, int]:
    """When an operation began and ended. The record of a model's or a step's span has the time of its start.

    `clock` is the last time that the run stated. It stands for an imported record that has none.
    """
    if clock and record.via and not record.time:
        return min(effect.ended.time, clock) if effect.ended else clock, clock
    took, kind = entry.duration or 0, KINDS[record.type]
    return (effect.time, effect.time + took) if effect.span and kind != "tool" else (effect.time - took, effect.time)


def words_of(text: str) -> str:
    """The words by which one error is found inside another, however it was quoted or escaped."""
    return " ".join(_WORD.findall(text.replace("\\n", " ").replace("_", " ").lower()))
