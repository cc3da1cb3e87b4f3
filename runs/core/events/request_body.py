"""Parses a request body into events: one, an array or JSON Lines, perhaps gzipped."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from itertools import islice

from runs.core import limits
from runs.core.events.event import Event, check_sendable, normalise
from runs.core.json.values import loads, parse_unrepaired, require_strict
from runs.core.problems import Problem, too_large

_ARRAY, _LINE = re.compile(rb"\s*\["), re.compile(rb"\S.*")
_BETWEEN_ITEMS = re.compile(r"[\s,]*")


def inflate(body: bytes) -> bytes:
    """The body itself, or what it unpacks to. Gzip is known by its first bytes, whatever the headers say."""
    if not body.startswith(b"\x1f\x8b"):
        return body
    try:
        with gzip.open(io.BytesIO(body)) as packed:
            # The size is measured first, so that rejecting a zip bomb takes no memory.
            size = 0
            while chunk := packed.read(limits.MIB):
                if (size := size + len(chunk)) > limits.REQUEST_BYTES:
                    raise too_large(limits.REQUEST_TOO_LARGE)
            packed.seek(0)
            return packed.read()
    except (OSError, EOFError, zlib.error) as error:
        raise Problem("bad_gzip", f"The gzip stream is damaged or cut short: {error}", status=400) from None


def events_in(body: bytes) -> Iterator[tuple[Event, int | None]]:
    """The checked events, each with its line number, or with None outside JSON Lines."""
    body = body.removeprefix(codecs.BOM_UTF8)
    if not body.strip():
        raise Problem("empty", "The body is empty. Send one event, an array of events or JSON Lines.", status=400)
    is_lines = _is_lines(body)
    if _holds_too_many(body, is_lines):
        raise too_many("events")
    if not is_lines:
        return ((event, None) for event in _checked(body, None))
    lines = enumerate((line.removesuffix(b"\n") for line in io.BytesIO(body)), 1)
    return ((event, number) for number, line in lines if line.strip() for event in _checked(line, number))


def too_many(what: str) -> Problem:
    return too_large(f"A request may hold {limits.REQUEST_EVENTS:,} {what} at most. Send it in parts.")


def _holds_too_many(body: bytes, is_lines: bool) -> bool:
    """Count a body's events no further than the limit, and keep none of them."""
    if body.count(b"\n" if is_lines else b",") < limits.REQUEST_EVENTS:
        return False
    if not is_lines and not _ARRAY.match(body):
        return False
    try:
        items = _LINE.finditer(body) if is_lines else _item_starts(body.decode())
        return next(islice(items, limits.REQUEST_EVENTS, None), None) is not None
    except (ValueError, RecursionError):
        return False  # Parsing stops at the same place, and says what is wrong there.


def _checked(document: bytes, line: int | None) -> Iterator[Event]:
    """The checked events of one line, or with no `line`, of a whole body."""
    try:
        value = loads(document)
    except Problem as problem:
        problem.line = line or problem.line or 1
        raise
    is_array, as_sent = isinstance(value, list) and line is None, None
    for index, raw in enumerate(value if is_array else [value]):
        try:
            event = normalise(raw)
            check_sendable(event)
            if event.type == "approval.requested":
                as_sent = as_sent or parse_unrepaired(document)
                require_strict(as_sent[index] if is_array else as_sent)
        except Problem as problem:
            if is_array:
                problem.detail = f"Event {index + 1} of the array: {problem.detail}"
            raise problem.at(line_of_item(document, index) if is_array else line or 1) from None
        yield event


def _is_lines(body: bytes) -> bool:
    """Whether a body is JSON Lines. One document over many lines has no whole object on its first or last line."""
    first, _, rest = body.strip().partition(b"\n")
    if not rest:
        return False
    if _is_object(first) or _is_object(rest.rpartition(b"\n")[2]):
        return True
    return first.startswith(b"{") and first.rstrip().endswith(b"}") and not _is_object(body)


def _is_object(document: bytes) -> bool:
    try:
        return document.lstrip().startswith(b"{") and isinstance(loads(document), dict)
    except Problem:
        return False


def line_of_item(body: bytes, index: int) -> int:
    """The line on which an item of a valid array starts. Slow, so only for errors."""
    text = body.decode()
    return text.count("\n", 0, next(islice(_item_starts(text), index, None))) + 1


def _item_starts(text: str) -> Iterator[int]:
    decoder, position = json.JSONDecoder(), text.index("[") + 1
    while (gap := _BETWEEN_ITEMS.match(text, position)) and text[gap.end() : gap.end() + 1] not in ("", "]"):
        yield gap.end()
        position = decoder.raw_decode(text, gap.end())[1]
