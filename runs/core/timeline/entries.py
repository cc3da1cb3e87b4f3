"""Makes a record's entry: the summary of it that the timeline is drawn from."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec

from runs.core.events.event import approval_id, is_question
from runs.core.events.records import Record
from runs.core.events.types import CLOSERS, OPENERS, REPORTED, REWOUND, RUNTIME_TYPES, type_of
from runs.core.fold.fold import Effect, FoldState
from runs.core.fold.pairing import duration_of, outcome_of, span_outcome_of
from runs.core.json import pointers
from runs.core.json.diff import Change
from runs.core.json.pointers import MISSING
from runs.core.json.values import JsonObject, plausible_number
from runs.core.text import clip, label
from runs.core.timeline import minimap
from runs.core.timeline.titles import describe, title_of

QUESTION = "question"
RESUMPTION = "resumption"  # The name on a start that is not the run's first.
_MOST_PATHS = 100
_LONGEST_PATH = 300


class EntryRow(msgspec.Struct, gc=False):
    """The columns of `runs.models.Entry`, which describes them."""

    run_id: int
    seq: int
    project_id: int
    recorded: int
    sort_time: int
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
    duplicate_of: int | None = None
    is_span: bool | None = None
    call_note: str | None = None

    @property
    def row_seq(self) -> int:
        """The seq of the timeline row that shows this record."""
        return self.duplicate_of or (None if "approval." in self.type else self.begin_seq) or self.seq

    @property
    def minimap_flags(self) -> int:
        flags = minimap.CHANGE if self.paths is not None else minimap.ERROR if self.summary is not None else 0
        if self.outcome == "failed" and not self.duplicate_of:
            flags |= minimap.ERROR
        if self.type == "checkpoint":
            flags |= minimap.CHECKPOINT
        elif "approval." in self.type or self.type == "run.interrupted":
            flags |= minimap.APPROVAL
        return flags


def entry_of(
    record: Record, effect: Effect, folded: FoldState, run_id: int, project_id: int, recorded: int
) -> EntryRow:
    data, span, usage = record.data, effect.span, folded.usage
    operation = effect.began or effect.ended
    actor = record.actor or (operation.actor if operation and "approval." not in record.type else None)
    entry = EntryRow(
        run_id,
        record.seq,
        project_id,
        recorded,
        effect.time if span else folded.clock,
        record.type if record.type in RUNTIME_TYPES else label(record.type) or "",
        record.by,
        actor and label(actor),
        record.step and label(record.step),
        title_of(record) if effect.traits.title is None else effect.traits.title,
        label(_span_ref(record, span) if span else record.correlation_id),
        record.parent_id and label(record.parent_id),
        effect.message,
        effect.call,
        folded.status,
        folded.said.count,
        folded.calls,
        usage.input_tokens,
        usage.output_tokens,
    )
    entry.name = label((operation and operation.name) or data.get(type_of(record.type).name_key))
    entry.duplicate_of, entry.is_span, entry.call_note = effect.duplicate_of, bool(span) or None, effect.call_note
    if "approval." in record.type and is_question(data):
        entry.call_note = QUESTION  # It writes to no call, so the column is free.
    if approval := approval_id(record) or effect.approval:
        entry.approval = label(approval)
    if effect.began:
        entry.outcome = "pending"
    else:
        _note_ending(entry, record, effect)
    if record.type == "run.started" and not span and folded.lifecycle.own_seq not in (0, record.seq):
        entry.name = RESUMPTION
    if record.type == REWOUND:
        _note_rewind(entry, effect.rewound_to)
    if operation and "attempt" in data:
        entry.attempt = min(int(plausible_number(data["attempt"]) or 0), 10**6) or None
    if span and entry.ref and entry.duration and record.type == "tool.result":
        entry.sort_time -= entry.duration  # A span's records all sort at its start.
    if counts := effect.counts:
        entry.tokens, entry.cost = counts[0] + counts[1], counts[2] or None
    if effect.changes:
        entry.paths, entry.summary = paths_of(effect.changes), describe(effect.changes)
    elif effect.failure:
        entry.summary = clip(effect.failure)
    return entry


def _span_ref(record: Record, span: JsonObject) -> str | None:
    """The span's id, if this record is the span itself and not a message or a call that it only mentions."""
    is_the_span = (record.type in OPENERS or record.type in CLOSERS) and "seen_in" not in record.data
    return span["id"] if is_the_span else None


def _note_rewind(entry: EntryRow, to: int | None) -> None:
    where = "to an unknown event, so nothing is marked" if to is None else f"to step {to}" if to else "to the start"
    entry.title = clip(" · ".join(filter(None, [where, entry.title])))
    entry.call_note = None if to is None else str(to)  # A rewind writes to no call, so the column is free.


def _note_ending(entry: EntryRow, record: Record, effect: Effect) -> None:
    name = record.type.removeprefix(REPORTED)
    if name in CLOSERS or name == "evaluation":
        stated = span_outcome_of(record.data) if effect.span else outcome_of(record.data)
        entry.outcome = "rejected" if effect.call_note == "rejected" else stated
    elif name in ("error", "run.failed"):
        entry.outcome = "failed"
    entry.duration = duration_of(record.data)
    if effect.ended:
        entry.begin_seq, entry.outcome = effect.ended.seq, entry.outcome or "rejected"
        if entry.duration is None:
            entry.duration = max(0, effect.time - effect.ended.time)


@lru_cache(maxsize=1024)
def path_key(path: str) -> str:
    """A pointer as `paths` holds it. One that is too long or unprintable becomes its nearest plain ancestor."""
    return next(outer for outer in pointers.ancestors(path) if len(outer) <= _LONGEST_PATH and outer.isprintable())


def paths_of(changes: Sequence[Change]) -> str:
    """The pointers that some changes write, between newlines."""
    paths = dict.fromkeys(map(_affected_path, changes))
    paths.update((path_key(holder), None) for change in changes for holder in change.rearranged)
    while len(paths) > _MOST_PATHS:
        levels = max(path.count("/") for path in paths)
        paths = dict.fromkeys(path.rpartition("/")[0] if path.count("/") == levels else path for path in paths)
    return "\n" + "\n".join(paths) + "\n"


def _affected_path(change: Change) -> str:
    """The path that a change affects. Adding or removing an item moves those after it, so it affects the list."""
    if (change.before is MISSING or change.after is MISSING) and not change.is_last:
        parent, _, key = change.path.rpartition("/")
        if key.isdigit():
            return path_key(parent)
    return path_key(change.path)
