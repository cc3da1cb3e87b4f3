"""Finds spans by their structure, in any wrapper or nesting: records with an id, a parent, times and a kind."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, as_text
from runs.formats import Source
from runs.formats.files.any_case import exact_case
from runs.formats.readers.otlp import conventions
from runs.formats.readers.otlp.aliases import FIELDS, GROUPS
from runs.formats.shared.chat import Aliases, Found, as_dict, objects, parsed, rest
from runs.formats.shared.file_records import from_cell

_AROUND = Aliases(
    envelope="body span exported_span start end attributes data payload _source",
    header="trace info",
    children="spans observations runs child_runs child_spans child_observations children subspans",
    lists="data trace traces events calls post patch batch content results items rows records",
    phase="operation event event_type type phase op action kind",
    event="role content tool tool_name args arguments",  # What the records of an event log have.
)
_PHASE = re.compile(
    r"(?i)(?:span[._ -]?)?(?:(?P<start>start|begin|open)|(?P<end>end|finish|stop|close|complete))(?:e?d)?"
    r"|(?:(?P<kind>\w+)-|span[._]?)(?:create|update)d?|post|patch"
)
_EVENT_TYPE = re.compile(r"(?i)tool|message|llm|model|prompt|user|assistant")
_REPORT_TYPE = re.compile(r"(?i)(?:tool|llm|model)[._]?(?:result|response)|message")
_DEPTH = 4  # Of wrappers around spans.


class Record(NamedTuple):
    """A span or a part of one, or else what the file says beside its spans."""

    found: Found
    is_span: bool
    given: JsonObject  # What its place in the file says: its `trace`, `session`, `parent` and `kind`.
    written: JsonObject
    phase: str | None = None  # Whether its only time is its `start` or its `end`.


def is_console(source: Source) -> bool:
    """Whether it has spans as the Python SDK's console exporter prints them."""
    head = objects([row.value for row in source.head])
    return any("trace_id" in as_dict(record.get("context")) and "start_time" in record for record in head)


def sniff(source: Source) -> int:
    found = list(islice((each for row in source.head for each in records_in(row.value, source)), 200))
    spans = [each for each in found if each.is_span]
    if not any(map(_is_in_tree, spans)):
        return 0
    # An event log may have span ids and durations too. Its own readers go first.
    return 65 if any(map(_is_certain, spans)) and not any(map(_is_event, found)) else 9


def _is_certain(record: Record) -> bool:
    keys, has_attributes = record.found.keys, record.found.key("attributes", dict)
    has_extent = (keys["start"] and (keys["end"] or keys["duration"])) or (keys["duration"] and has_attributes)
    return bool(has_extent or record.phase or "kind" in record.given or "run_type" in record.found.record)


def _is_in_tree(record: Record) -> bool:
    found = record.found
    has_parent = found.keys["parent"] or "parent" in record.given
    is_typed = conventions.kind_named(found.get("kind") or record.given.get("kind")) or found.key("attributes", dict)
    has_trace = found.key("trace") not in (None, "run_id")
    is_placed = has_parent or "run_type" in found.record or (has_trace and is_typed)
    return bool(is_placed and (found.key("name") or is_typed))


def _is_event(record: Record) -> bool:
    around = _AROUND.of(record.found.record)
    kinds = " ".join(as_text(around.record[key])[:40] for key in around.keys["phase"])
    if record.is_span:
        return not record.phase and bool(around.key("event") or _REPORT_TYPE.search(kinds))
    return bool(_EVENT_TYPE.search(kinds))


def records_in(row: Json, source: Source) -> Iterator[Record]:
    """The records in one row of the file."""
    row = exact_case(row) if source.any_case else row
    columns = as_dict(as_dict(row).get("context.span_id"))  # As pandas saves a table unless told otherwise.
    if source.layout == "table":
        row = {name: from_cell(cell) for name, cell in row.items()}
    elif columns:
        row = [{name: as_dict(column).get(index) for name, column in row.items()} for index in columns]
    return _walk(row, {}, _DEPTH)


def _walk(value: Json, given: JsonObject, depth: int) -> Iterator[Record]:
    if isinstance(value, list):
        for item in value:
            yield from _walk(item, given, depth)
    if not isinstance(value, dict):
        return
    written, (value, phase) = value, _opened(value)
    found, around = FIELDS.of(value), _AROUND.of(value)
    kind = phase["kind"] if phase else None
    if _is_span(found, bool(phase)) and kind not in ("trace", "score"):
        children = [key for key in around.keys["children"] if objects(value[key])]
        found.taken += children
        side = phase.lastgroup if phase and not kind else None
        yield Record(found, True, given | rest({"kind": kind}), written, side)
        inner = given | rest({"parent": found.get("id"), "trace": _trace_of(found)})
        yield from _walk([value[key] for key in children], inner, depth)
        return
    given = given | _said_by(FIELDS.of(around.get("header", dict) or value), is_trace=kind == "trace")
    listed = [*around.keys["children"], *around.keys["lists"]] if depth and "messages" not in value else []
    for key in listed:
        inside = _walk(parsed(value[key]), given, depth - 1)
        if any(each.is_span for each in islice(inside, 20)):
            found.taken.append(key)
            yield from _walk(parsed(value[key]), given, depth - 1)
    if found.rest() or not found.taken:
        yield Record(found, False, given, written)


def _opened(record: JsonObject) -> tuple[JsonObject, re.Match[str] | None]:
    """The record out of its envelope and with its groups spread, and the word that says which part of a span it is."""
    around = _AROUND.of(record)
    phase = next(filter(None, (_PHASE.fullmatch(as_text(record[key])) for key in around.keys["phase"])), None)
    record = {key: value for key, value in record.items() if not phase or value != phase[0]}
    key = around.key("envelope", dict)
    has_start = FIELDS.of(record).key("start", str | int | float)
    if key and ((phase and key != "attributes") or (not has_start and FIELDS.of(record[key]).key("id"))):
        record = rest(record, key) | record[key]
    for key in [key for key, value in record.items() if isinstance(value, dict) and normalise_key(key) in GROUPS]:
        record |= {f"{key}.{name}": value for name, value in record.pop(key).items() if value != "[]"}
    return record, phase


def _is_span(found: Found, is_part: bool) -> bool:
    is_timed = found.key("time") and found.key("duration") and found.key("name")
    return bool(found.key("id", str | int) and (is_part or is_timed or found.key("start") or found.key("end")))


def _trace_of(found: Found) -> Json:
    return found.get("trace") if found.key("trace") != found.key("id") else None


def _said_by(header: Found, *, is_trace: bool) -> JsonObject:
    """The trace and the session that a wrapper names for the spans in it."""
    noted = FIELDS.of(as_dict(conventions.decoded(header.get("metadata"))))
    trace = header.get("id") if is_trace else header.get("trace", str | int)
    return rest({"trace": trace, "session": header.get("session") or noted.get("session")})
