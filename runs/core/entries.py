"""The one-line account of a record that the timeline is drawn from."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec

from runs.core import marks, pointers
from runs.core.diff import Change
from runs.core.events import REPORTED, RUNTIME_TYPES, approval_id
from runs.core.fold import Effect, Memory
from runs.core.pairing import CLOSERS, OPENERS, outcome_of
from runs.core.pointers import MISSING
from runs.core.records import Record
from runs.core.summary import clip, describe, title_of
from runs.core.values import Json, JsonObject, amount, as_text

_MOST_PATHS = 100
_LONGEST_PATH = 300
_NAME_KEYS = {"message": "role", "model.responded": "model", "step.finished": "name"}


class EntryRow(msgspec.Struct, gc=False):
    """The columns of `runs.models.Entry`, which describes them."""

    run_id: int
    seq: int
    project_id: int
    recorded: int
    place: int
    type: str
    by: str
    actor: str | None
    step: str | None
    title: str
    ref: str | None
    parent: str | None
    message: int | None
    call: int | None
    status: str
    messages: int
    calls: int
    input_tokens: int
    output_tokens: int
    name: str | None = None
    approval: str | None = None
    attempt: int | None = None
    tokens: int | None = None
    cost: int | None = None
    paths: str | None = None
    summary: str | None = None
    begin_seq: int | None = None
    end_seq: int | None = None
    outcome: str | None = None
    duration: int | None = None
    retells: int | None = None

    @property
    def marks(self) -> int:
        flags = marks.CHANGE if self.paths is not None else marks.ERROR if self.summary is not None else 0
        if self.outcome == "failed" and not self.retells:
            flags |= marks.ERROR
        if self.type == "checkpoint":
            flags |= marks.CHECKPOINT
        elif "approval." in self.type or self.type == "run.interrupted":
            flags |= marks.APPROVAL
        return flags


def label(value: Json) -> str | None:
    """A short name as the projections hold it. Filters must pass their text through here too."""
    if type(value) is str and len(value) <= 200 and value.isprintable():
        return value or None
    return None if value is None else clip(as_text(value), 200) or None


def entry_of(record: Record, effect: Effect, memory: Memory, run_id: int, project_id: int, recorded: int) -> EntryRow:
    data, span, usage = record.data, effect.span, memory.usage
    work = effect.began or effect.ended
    entry = EntryRow(
        run_id,
        record.seq,
        project_id,
        recorded,
        effect.time if span else memory.clock,
        record.type if record.type in RUNTIME_TYPES else label(record.type) or "",
        record.by,
        record.actor and label(record.actor),
        record.step and label(record.step),
        title_of(record),
        label(_span_ref(record, span) if span else record.correlation_id),
        record.parent_id and label(record.parent_id),
        message=effect.message,
        call=effect.call,
        status=memory.lifecycle.status,
        messages=memory.messages,
        calls=memory.calls,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
    )
    entry.name = label((work and work.name) or data.get(_NAME_KEYS.get(record.type, "tool")))
    entry.retells = effect.retells
    if approval := approval_id(record) or (work and work.approval):
        entry.approval = label(approval)
    if effect.began:
        entry.outcome = "pending"
    else:
        _note_ending(entry, record, effect)
    if work and "attempt" in data:
        entry.attempt = min(int(amount(data["attempt"]) or 0), 10**6) or None
    if span and entry.ref and entry.duration and record.type == "tool.result":
        entry.place -= entry.duration  # Every other span's record bears the time of its start.
    if counts := effect.counts:
        entry.tokens, entry.cost = counts[0] + counts[1], counts[2] or None
    if effect.changes:
        entry.paths, entry.summary = _paths(effect.changes), describe(effect.changes)
    elif effect.failure:
        entry.summary = clip(effect.failure)
    return entry


def _span_ref(record: Record, span: JsonObject) -> str | None:
    """Messages, and calls that a span only speaks of, come from the span but do not stand for it."""
    is_the_span = (record.type in OPENERS or record.type in CLOSERS) and "seen_in" not in record.data
    return span["id"] if is_the_span else None


def _note_ending(entry: EntryRow, record: Record, effect: Effect) -> None:
    name = record.type.removeprefix(REPORTED)
    if name in CLOSERS or name == "evaluation":
        entry.outcome = outcome_of(record.data)
    elif name in ("error", "run.failed"):
        entry.outcome = "failed"
    if "duration_ms" in record.data and (milliseconds := amount(record.data["duration_ms"])) is not None:
        entry.duration = round(milliseconds * 1000)
    if effect.ended:
        entry.begin_seq, entry.outcome = effect.ended.seq, entry.outcome or "rejected"
        if entry.duration is None:
            entry.duration = max(0, effect.time - effect.ended.time)


@lru_cache(maxsize=1024)
def path_key(path: str) -> str:
    """A pointer as `paths` holds it. One that is too long or unprintable stands as its nearest plain ancestor."""
    return next(outer for outer in pointers.ancestors(path) if len(outer) <= _LONGEST_PATH and outer.isprintable())


def _paths(changes: Sequence[Change]) -> str:
    paths = dict.fromkeys(map(_reach, changes))
    while len(paths) > _MOST_PATHS:
        levels = max(path.count("/") for path in paths)
        paths = dict.fromkeys(path.rpartition("/")[0] if path.count("/") == levels else path for path in paths)
    return "\n" + "\n".join(paths) + "\n"


def _reach(change: Change) -> str:
    """An item that joins or leaves a list moves those after it, so it counts as a write to the list."""
    if (change.before is MISSING or change.after is MISSING) and not change.is_last:
        parent, _, key = change.path.rpartition("/")
        if key.isdigit():
            return path_key(parent)
    return path_key(change.path)
