"""What one step says, whichever format writes it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runs.audit.handoff import blobs
from runs.audit.handoff.phrases import Phrase, StepNumber, joined, logged
from runs.audit.handoff.plan import Place
from runs.core.events.records import Record
from runs.core.events.types import OPENERS, REPORTED, REWOUND, TYPES
from runs.core.json.diff import Change, diff
from runs.core.json.values import Json, JsonObject, same
from runs.core.timeline.entries import EntryRow
from runs.core.timeline.titles import describe
from runs.display import labels, sections

OUTCOMES = {
    "ok": "ok",
    "failed": "failed",
    "rejected": "refused",
    "pending": "no result",
    "unknown": "outcome unknown",
    "skipped": "skipped",
    "delegated": "delegated",
}
DETAILS = "Details"
_ROLES = ("user", "assistant", "system", "developer", "tool")
_EMPTY: tuple[object, ...] = (None, "", [], {})


class Block(NamedTuple):
    """A value under a title, with the record that holds it."""

    title: str
    seq: int
    value: Json
    is_prose: bool = False


class Diff(NamedTuple):
    title: str
    seq: int
    changes: Sequence[Change]
    label: str = ""  # In front of its summary. One with none has no summary.


@dataclass
class Step:
    place: Place
    entry: EntryRow  # The lead's.
    records: Mapping[int, Record]  # Its own, and the decisions that its call rests on.
    call: JsonObject | None = None  # As the view has it.
    abandoned_by: int | None = None
    has_finding: bool = False
    sender: str | None = None  # Who first wrote it. A copy's own `by` is whoever imported or forked it.
    notes: list[Phrase] = field(default_factory=list)
    diffs: list[Diff] = field(default_factory=list)

    @property
    def seq(self) -> int:
        return self.entry.seq

    @property
    def record(self) -> Record:
        return self.records[self.seq]

    @property
    def lengths(self) -> dict[str, int]:
        return {mask: size for each in self.records.values() for mask, size in (each.mask_lengths or {}).items()}

    @property
    def outcome(self) -> str:
        return str(self.call["status"]) if self.call else self.place.outcome

    @property
    def is_second_hand(self) -> bool:
        return labels.is_reported(self.entry)

    @property
    def tool(self) -> Json:
        return (self.call and self.call["tool"]) or self.entry.name or "unnamed"


def name_of(step: Step) -> Phrase:
    entry, kind = step.entry, step.place.kind
    if kind == "tool":
        return ["Call ", logged(step.tool)]
    if kind == "message":
        role = step.place.role
        return [role.capitalize()] if role in _ROLES else ["Message from ", logged(role or "unknown")]
    if kind in labels.OPERATION_KINDS:
        what = "Model" if kind == "model" else "End of" if entry.begin_seq else "Start of"
        return [what, " ", logged(entry.name)] if entry.name else [what if kind == "model" else f"{what} a step"]
    if entry.type == "message":
        return ["Repeated message"]
    if step.place.is_resumption:
        return [labels.RESUMED]
    if entry.type.removeprefix(REPORTED) not in TYPES:
        return ["Event ", logged(entry.type)]
    if kind == "approval" and entry.name:
        return [labels.name_of(entry), " ", logged(entry.name)]
    return [labels.name_of(entry)]


def marks_of(step: Step) -> list[str]:
    """The words that qualify a step's name."""
    marks = []
    if (
        step.outcome in OUTCOMES
        and step.place.kind not in ("approval", "error")
        and (step.call or step.outcome != "ok")
    ):
        marks.append(OUTCOMES[step.outcome])
    if (step.entry.attempt or 1) > 1:
        marks.append(f"try {step.entry.attempt}")
    return marks + ["second-hand"] * step.is_second_hand + ["abandoned"] * bool(step.abandoned_by)


def decider_of(step: Step) -> Phrase:
    voters = step.record.data.get("voters")
    if step.record.type.endswith("approval.approved") and isinstance(voters, list) and voters:
        return [
            " by a grant from " if "grant" in step.record.data else " by ",
            *joined([logged(voter)] for voter in voters[:20]),
        ]
    return [" by ", logged(step.sender)] if step.sender else []


def remarks_on(step: Step) -> Iterator[Phrase]:
    """What a reader must know of a step that its own values do not say."""
    record, entry = step.record, step.entry
    if step.place.kind in ("approval", "console") and not record.type.endswith(("requested", "run.interrupted")):
        about: Phrase = [" on the request ", logged(entry.approval)] if entry.approval else []
        if decider := decider_of(step):
            yield ["Reported as made" if step.is_second_hand else "Made", *decider, *about, "."]
        elif about:
            yield ["Reported", *about, "."]
    elif approval := next((row.approval for row in step.place.rows if row.approval), None):
        yield ["Request ", logged(approval), "."] if step.place.kind == "approval" else _under(approval)
    if step.is_second_hand:
        yield ["Second-hand: this came in an import or a fork. It tells what happened elsewhere, and decides nothing."]
    if step.abandoned_by:
        yield ["Abandoned: ", StepNumber(step.abandoned_by), " rewound to before this. That undid no call."]
    if entry.type == REWOUND:
        yield ["The conversation was rewound ", logged(entry.title), "."]
    if edit := _edit_seq(step):
        yield ["A reviewer edited its arguments at ", StepNumber(edit), "."]
    for row in step.place.rows:
        if linked := step.records[row.seq].data.get("linked_run"):
            yield ["Linked to the run ", logged(linked), ", which this file does not hold."]


def _under(approval: str) -> Phrase:
    return ["It falls under the approval request ", logged(approval), "."]


def _edit_seq(step: Step) -> int | None:
    return next((int(row.call_note) for row in step.place.writes if row.call_note and row.call_note.isdigit()), None)


def blocks_of(step: Step) -> Iterator[Block]:
    if step.call:
        yield from _call_blocks(step, step.call)
        return
    first = None
    for row in step.place.rows:
        record = step.records[row.seq]
        if row.duplicate_of and row is not step.place.lead:
            continue
        if row.message is not None:
            yield from _message_blocks(record)
        for section in sections.titled(record, first):
            if section.value not in _EMPTY and not (row.message is not None and "/content" in section.path):
                yield Block(section.title, row.seq, section.value, section.is_prose)
        first = record if row.type in OPENERS else first
    others = sections.other_fields(step.record, is_known=step.place.kind != "other")
    if step.place.kind == "approval":
        others.pop("approval", None)
    if step.place.kind != "message" and (others := {key: each for key, each in others.items() if each not in _EMPTY}):
        yield Block(DETAILS, step.seq, others)


def _message_blocks(record: Record) -> Iterator[Block]:
    content = record.data.get("content")
    for part in content if isinstance(content, list) and len(content) <= 50 else [content]:
        words = part.get("text") if isinstance(part, dict) and part.get("type", "text") == "text" else None
        value = words if isinstance(words, str) else part
        if value not in _EMPTY:
            yield Block("", record.seq, value, isinstance(value, str))


def _call_blocks(step: Step, call: JsonObject) -> Iterator[Block]:
    writes = [step.records[row.seq] for row in step.place.writes]
    holders = [*writes, *filter(None, [step.records.get(_edit_seq(step) or 0)])]
    args_seq = next((each.seq for each in holders if same(each.data.get("args"), call["args"])), step.seq)
    if _edit_seq(step) and args_seq != writes[0].seq:
        yield Block("Arguments as first asked", writes[0].seq, writes[0].data.get("args"))
        yield Block("Arguments as edited", args_seq, call["args"])
    elif call["args"] not in _EMPTY:
        yield Block("Arguments", args_seq, call["args"])
    ending = next((each for each in reversed(writes) if each.type != "tool.called"), writes[-1])
    failure = "Why it was refused" if call["status"] == "rejected" else "Error"
    for key, title in (
        ("executed_args", "Arguments that it really ran with"),
        ("error", failure),
        ("result", "Result"),
    ):
        if call.get(key) is not None:
            yield Block(title, ending.seq, call[key], isinstance(call[key], str))


def edit_of(record: Record) -> list[Change]:
    """What a reviewer changed in a request's arguments with this decision."""
    edit = record.data.get("edit")
    if "approval." in record.type and isinstance(edit, dict) and "args" in record.data:
        return diff(edit.get("before"), record.data["args"])
    return []


def summary_of(made: Diff) -> Phrase:
    if not (made.label and made.changes):
        return []
    first = made.changes[0]
    sides = map(blobs.without_files, (first.before, first.after))
    line = describe([Change(first.path, *sides), *made.changes[1:]])
    return [f"{made.label}: ", logged(line)]


def is_scaffolding(place: Place) -> bool:
    """Whether a step adds nothing to the conversation: a span that only wraps others, a checkpoint, a claim."""
    if any(row.has_change for row in place.rows) or place.outcome in ("failed", "rejected"):
        return False
    if place.kind == "other":
        return place.lead.type not in ("reasoning", "signal")
    return place.kind in ("step", "model", "checkpoint", "state") or place.lead.type.endswith("approval.claimed")
