"""Parses the body of an OTLP/HTTP request, in either encoding."""

import codecs
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

from runs.core import limits
from runs.core.events.request_body import too_many
from runs.core.json.values import JsonObject, loads
from runs.core.problems import Problem
from runs.formats.readers.otlp import documents, logs
from runs.formats.readers.otlp.spans import Span

T = TypeVar("T")
Report = Callable[[Problem], None]


def spans_in(body: bytes, is_protobuf: bool, report: Report) -> list[Span]:
    if is_protobuf:
        from runs.formats.readers.otlp import protobuf

        return _capped(partial(protobuf.spans_of, body), report, "spans")
    return _capped(partial(documents.spans_of, _document(body, "resourceSpans")), report, "spans")


def logs_in(body: bytes, is_protobuf: bool, report: Report) -> list[logs.LogRecord]:
    if is_protobuf:
        from runs.formats.readers.otlp import protobuf

        return _capped(lambda _: protobuf.logs_of(body), report, "log records")
    return _capped(partial(logs.logs_of, _document(body, "resourceLogs")), report, "log records")


def _capped(read: Callable[[Report], Iterable[T]], report: Report, what: str) -> list[T]:
    """What `read` gives, if that and what it leaves out are within the limit on a request's events."""
    problems: list[Problem] = []
    found: list[T] = []

    def add(kept: list[Any], item: object) -> None:
        if len(found) + len(problems) == limits.REQUEST_EVENTS:
            raise too_many(what)
        kept.append(item)

    for item in read(partial(add, problems)):
        add(found, item)
    for problem in problems:
        report(problem)
    return found


def _document(body: bytes, key: str) -> JsonObject:
    export = loads(body.removeprefix(codecs.BOM_UTF8).strip() or b"{}")
    if not isinstance(export, dict):
        raise Problem("bad_otlp", f'An OTLP export is a JSON object with "{key}".')
    return export
