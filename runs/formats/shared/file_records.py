"""Unwraps a file's records, which may be in a wrapper object, in batches, or in CSV cells."""

import ast
import csv
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, dumps, loads, repair
from runs.formats import Problem, Row, Source
from runs.formats.files.any_case import names_in
from runs.formats.files.text_kinds import PLAIN_LOG, SETTINGS, text_kind
from runs.formats.mapping import value_at
from runs.formats.shared import finding
from runs.formats.source import HEAD_ROWS

_LISTS = names_in("events records rows entries logs log items checkpoints steps trace history data results timeline")
_OWN_TYPE = frozenset(("type", "kind", "event", "eventtype", "scratchpad", "memorybuffer", "state"))
_WHAT = frozenset(("type", "kind", "event", "eventtype", "tool", "toolname", "action", "state", "scratchpad"))
_WHEN = frozenset(("time", "ts", "timestamp", "at", "createdat", "starttime", "startedat", "step", "stepindex"))
_BODY = frozenset(("content", "text", "message", "args", "arguments", "input", "output", "result", "observation"))
_OWN_FIELDS = _OWN_TYPE | _WHAT | {"role", "step", "stepindex", "checkpoint", "completedactions"}
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,30})(\.\d*[1-9]|\.0)?", re.ASCII)
_TOTALS = re.compile(r"(?:grand )?(?:totals?|sum|summe|gesamt):?[-+\d.,E$€%\s]*", re.IGNORECASE)
_LITERALS = {"true": True, "false": False, "null": None, "\\n": None}


def _unwrap(value: Json, source: Source, mapping: JsonObject) -> tuple[list[Json], JsonObject]:
    """The records in one row of the file, and the row's other fields if it is a wrapper."""
    if not isinstance(value, dict):
        return (value if isinstance(value, list) else [value]), {}
    if path := mapping.get("records"):
        if isinstance(records := value_at(value, path), list):
            return records, _without(value, records)
    elif source.layout == "documents" and len(source.head) == 1:
        if rows := _rows_from_columns(value):
            return rows, {}
        if records := _list_in_document(value):
            return records, _without(value, records)
    elif _OWN_FIELDS.isdisjoint(map(normalise_key, value)) and (records := _longest(value, is_strict=True)):
        return ([value], {}) if mapping.get("fields") else (records, _without(value, records))
    return [value], {}


def _list_in_document(document: JsonObject) -> list[Json]:
    """A list of records under a usual name, else the longest one anywhere, else any list under a usual name."""
    keys = {normalise_key(key): item for key, item in document.items()}
    names = tuple(keys) if len(keys) == 1 and _is_table(*document.values()) else _LISTS
    lists = (items for name in names if isinstance(items := keys.get(name), list) and _OWN_TYPE.isdisjoint(keys))
    named: list[Json] = next((items for items in lists if items and isinstance(items[0], dict)), [])
    if any(map(is_record, named[:HEAD_ROWS])):
        return named
    return _longest(document, is_strict=not _OWN_FIELDS.isdisjoint(keys)) or named


def _longest(holder: JsonObject, *, is_strict: bool) -> list[Json]:
    """The longest list of records. In what may be a record itself, it needs times or a usual name as well."""
    found: list[list[Json]] = [[]]
    for path, items in finding.lists_in(holder):
        is_payload = normalise_key(path[0]) in (*_BODY, *_OWN_TYPE, "data", "change", "payload", "results")
        is_marked = normalise_key(path[-1]) in _LISTS or not _WHEN.isdisjoint(map(normalise_key, items[0]))
        if any(map(is_record, items[:HEAD_ROWS])) and (not is_strict or (is_marked and not is_payload)):
            found.append(items)
    return max(found, key=len)


def is_record(value: Json) -> bool:
    """Whether it says what happened, and when or with what. A list of settings or of products does not."""
    keys = set(map(normalise_key, [*value, *finding.opened(value)])) if isinstance(value, dict) else set()
    return bool(keys & _WHAT and keys & (_WHEN | _BODY)) or bool("role" in keys and keys & _BODY)


def _is_table(value: Json) -> bool:
    """Whether it is a list of objects with the same keys. Database tools put one under the table's name or query."""
    return isinstance(value, list) and all(isinstance(row, dict) and row.keys() == value[0].keys() for row in value)


def _rows_from_columns(columns: JsonObject) -> list[Json]:
    """The rows of a table that pandas saved column by column."""
    first = next(iter(columns.values()), None)
    if len(columns) < 2 or not isinstance(first, dict) or not all(key.isdigit() for key in first):
        return []
    if not all(isinstance(column, dict) and column.keys() == first.keys() for column in columns.values()):
        return []
    return [{name: column[index] for name, column in columns.items()} for index in first]


def _without(wrapper: JsonObject, records: list[Json]) -> JsonObject:
    kept = ((key, item) for key, item in wrapper.items() if item is not records)
    return {key: _without(item, records) if isinstance(item, dict) else item for key, item in kept}


def head_of(source: Source, mapping: JsonObject | None = None) -> list[JsonObject]:
    """The first records that are objects. JSON that a chat, a page or source code quotes is no record."""
    if source.layout == "documents" and text_kind(source.start) not in (None, PLAIN_LOG, SETTINGS):
        return []
    records = (record for row in source.head for record in _unwrap(row.value, source, mapping or source.mapping)[0])
    return [_parse_cells(record, source) for record in islice(records, HEAD_ROWS) if isinstance(record, dict)]


def records_of(source: Source, on_wrapper: Callable[[JsonObject], None] | None = None) -> Iterator[Row]:
    """Every record. `on_wrapper` is called with a wrapper's other fields, before its records are yielded."""
    for line, value in source.rows():
        records, rest = _unwrap(value, source, source.mapping)
        if rest and on_wrapper:
            on_wrapper(rest)
        for record in records:
            if source.layout == "table" and _TOTALS.fullmatch("\n".join(record.values())):
                source.warn(f"Line {line} holds totals, and was left out.")
            elif isinstance(record, dict):
                yield Row(line, _parse_cells(record, source))
            else:
                source.bad(Problem("bad_event", 'A record must be a JSON object, such as {"type": "message"}.'))


def _parse_cells(record: JsonObject, source: Source) -> JsonObject:
    if source.layout != "table":
        return record
    return {name: value for name, cell in record.items() if (value := from_cell(cell)) is not None}


def from_cell(cell: str) -> Json:
    """Parse a CSV cell. It is a number only if that number would be written back as the same text."""
    if _NUMBER.fullmatch(cell) and repr(number := loads(cell)) == cell:
        return number
    return _LITERALS.get(cell.lower(), cell) if len(cell) < 6 and cell[:1] not in "{[" else parse_embedded(cell)


def parse_embedded(value: Json) -> Json:
    """An object or a list out of text that holds one, as JSON, Python or PostgreSQL write it. Else the value."""
    if not isinstance(value, str) or (text := value.strip())[:1] + text[-1:] not in ("{}", "[]"):
        return value
    with suppress(Problem):
        return loads(text)
    if "'" in text and len(text) < 1_000_000:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError, Problem):
            return loads(dumps(repair(ast.literal_eval(text))))
    if re.fullmatch(r'\{(?:[\w.-]+|"[^"\\\n]*")(?:,(?:[\w.-]+|"[^"\\\n]*"))*\}', text):
        return next(csv.reader([text[1:-1]]))
    return value


def sort_on_disk(rows: Iterable[tuple[tuple[Json, Json, Json], Row]]) -> Iterator[Row]:
    """Sort rows by keys of three numbers or strings, on disk. Rows with equal keys keep their order."""
    with closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE rows (a, b, c, line, value)")
        encoded = ((*key, line, dumps(value)) for key, (line, value) in rows)
        database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", encoded)
        for line, value in database.execute("SELECT line, value FROM rows ORDER BY a, b, c, rowid"):
            yield Row(line, loads(value))
