"""The kind, name and title that pages show for a timeline entry."""

from runs.core.events.types import REPORTED, type_of
from runs.core.timeline.entries import QUESTION, RESUMPTION, EntryRow
from runs.display.text import space_out_json
from runs.models import Entry

AnyEntry = Entry | EntryRow

RESUMED = "Run resumed"
OPERATION_KINDS = ("tool", "model", "step")
_FOR_A_QUESTION = {"approval.requested": "Question", "approval.rejected": "Declined"}


def kind_of(entry: AnyEntry) -> str:
    return type_of(entry.type).kind


def name_of(entry: AnyEntry) -> str:
    kind, name = kind_of(entry), entry.type.removeprefix(REPORTED)
    if kind in OPERATION_KINDS:
        return entry.name or kind.capitalize()
    if kind == "message":
        return (entry.name or kind).capitalize()
    if name == "run.started" and entry.name == RESUMPTION and not entry.title:
        return RESUMED
    if entry.call_note == QUESTION and name in _FOR_A_QUESTION:
        return _FOR_A_QUESTION[name]
    derived = entry.type if kind == "other" else name.removeprefix("console.").replace(".", " ").capitalize()
    return type_of(name).label or derived


def title_of(entry: AnyEntry) -> str:
    title = entry.title
    if title == entry.name and kind_of(entry) in OPERATION_KINDS:
        return ""
    return space_out_json(title).removeprefix("{").removesuffix("}") if title.startswith('{"') else title


def is_reported(entry: AnyEntry) -> bool:
    return entry.type.startswith(REPORTED)
