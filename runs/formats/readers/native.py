"""Reads Foldline's own events, in every form that the events route takes."""

from runs.core.events.event import Event, normalise
from runs.core.events.types import RUNTIME_TYPES
from runs.core.json.aliases import normalise_key
from runs.core.json.changes import KINDS
from runs.core.json.values import JsonObject
from runs.formats import Item, Items, Source
from runs.formats.files.any_case import normalise_change, with_keys
from runs.formats.readers.generic.convert import has_ended
from runs.formats.readers.generic.fields import NAMES, Fields, is_scalar, run_path
from runs.formats.readers.generic.kinds import kind_of
from runs.formats.shared import file_records
from runs.formats.shared.chat import as_dict

NAME = "native"
TITLE = "Foldline events"

_FIELDS = (*Event.__struct_fields__, "call_id", "ts", "timestamp", "run", "run_id")
_DATA = (
    *("name", "tags", "metadata", "parent_run", "budget", "result", "partial", "error", "reason", "role", "content"),
    *("model", "usage", "tool", "args", "idempotency_key", "approval", "ok", "message", "label", "state_sha256"),
)
# The main fields of each type. A log that has them under other names is home-grown.
_MAIN_FIELDS = {
    "tool.called": ("tool", "args"),
    "tool.result": ("ok", "failed", "result", "error"),
    "message": ("role", "content"),
    "model.responded": ("content", "input_tokens"),
    "checkpoint": ("state",),
    "state.changed": ("state", "delta"),
}
_OWN_TYPES = ("toolcalled", "modelrequested", "modelresponded", "humaninput")
_MAIN_KINDS = ("tool.start", "tool.end", "tool.fail", "model.start", "model.end", "run.end", "user", "assistant")


def sniff(source: Source) -> int:
    head = [_normalise_case(record) if source.any_case else record for record in file_records.head_of(source)]
    typed = [record for record in head if isinstance(record.get("type"), str)]
    if source.layout == "table" or len(typed) * 2 < len(head) or not typed:
        return 0
    if any(_has_change(record) for record in typed):
        return 58
    is_known = any(_stored_type(record) in RUNTIME_TYPES for record in typed)
    is_bare = all(record.keys() <= set(_FIELDS) for record in typed)
    has_our_time = Fields(typed[0]).find("time") in (None, *_FIELDS)
    has_our_envelope = normalise_key(run_path(typed)) in ("", "run", "runid") and has_our_time
    if has_our_envelope and any(map(_has_own_type, typed)) and "specversion" not in typed[0]:
        return 0 if any(map(_would_be_lost, typed)) else 55
    if any(map(_is_home_grown, typed)):
        return 0
    # Other runtimes have the same few keys. Their types give them away, and so may their letter case.
    is_plain = is_bare and not any(kind_of(record["type"]) in (*_MAIN_KINDS, "run.start") for record in typed)
    return 55 if is_known else 0 if not is_plain else 15 if source.any_case else 55


def read(source: Source) -> Items:
    wrapper: JsonObject = {}
    head = file_records.head_of(source)
    names_runs = normalise_key(run_path(head)) in ("run", "runid")
    run = next(filter(None, (_take_run(record.copy()) for record in head)), None) if names_runs else None
    for line, record in file_records.records_of(source, wrapper.update):
        event = _normalise_case(record) if source.any_case else record
        # An event that names no run belongs to the run of the one before it.
        run = (names_runs and _take_run(event)) or (wrapper and _take_run(dict(wrapper))) or run
        yield Item(event, run, line)
    if wrapper.keys() - {"run", "run_id"}:
        yield Item({"id": "#wrapper", "type": "log.details", "data": wrapper}, run, retold=True)


def _take_run(event: JsonObject) -> str | None:
    for key in ("run", "run_id"):
        if key in event and is_scalar(event[key]):
            return str(event.pop(key))
    return None


def _stored_type(record: JsonObject) -> str:
    return normalise({"type": record["type"].strip() or "none"}).type


def _has_change(record: JsonObject) -> bool:
    change = record.get("change")
    return isinstance(change, dict) and len(change) == 1 and next(iter(change)) in KINDS


def _has_own_type(record: JsonObject) -> bool:
    return normalise_key(record["type"]).replace(".", "") in _OWN_TYPES or record["type"] == "ToolCall"


def _would_be_lost(record: JsonObject) -> bool:
    """Whether, in a file of our events, this is a call, a message or an ending under other names."""
    name = _stored_type(record)
    if name not in RUNTIME_TYPES:
        return kind_of(name) in _MAIN_KINDS and _is_home_grown(record)
    has_our_id = "call_id" in record or "correlation_id" in record
    has_other_id = not has_our_id and any(normalise_key(key) in ("toolcallid", "tooluseid", "callid") for key in record)
    is_renamed = has_other_id or _has_other_names(name, record, record | as_dict(record.get("data")))
    return is_renamed and _is_home_grown(record)


def _is_home_grown(record: JsonObject) -> bool:
    """Whether the generic reader would find fields in the record that the events route would miss."""
    name, fields = _stored_type(record), Fields(record)
    is_bare = record.keys() <= set(_FIELDS)
    if "specversion" in record or (fields.payload not in ("", "data") and not isinstance(record.get("data"), dict)):
        return True
    if name not in RUNTIME_TYPES:
        return kind_of(name) is not None and not is_bare
    if is_bare and name == record["type"]:
        return False
    for field in ("run", "time", "call"):
        keys = [key for key in record if normalise_key(key) in NAMES[field]]
        if keys and set(keys).isdisjoint(_FIELDS):
            return True
    return _has_other_names(name, record, fields.rest)


def _has_other_names(name: str, record: JsonObject, data: JsonObject) -> bool:
    fields = Fields(record)
    if name == "tool.called" and has_ended(fields):
        return True
    held = (field for field in _MAIN_FIELDS.get(name, ()) if fields.take(field, keep=True) is not None)
    return not all(_has_our_name(field, data) for field in held)


def _has_our_name(field: str, data: JsonObject) -> bool:
    if field == "input_tokens":
        return field in as_dict(data.get("usage"))
    if field == "failed":
        return "ok" in data
    return field in _DATA and field in data


def _normalise_case(record: JsonObject) -> JsonObject:
    """Normalise the case of our own keys. The values of `args`, `result` and the state stay as they are."""
    event = with_keys(record, (*_FIELDS, *_DATA))
    if "data" in event:
        event["data"] = with_keys(event["data"], _DATA)
    for holder in (event, event.get("data")):
        if isinstance(holder, dict) and "usage" in holder:
            holder["usage"] = with_keys(holder["usage"], ("input_tokens", "output_tokens", "cost"))
    return normalise_change(event)
