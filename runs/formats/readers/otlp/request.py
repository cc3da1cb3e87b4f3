"""Parses the body of an OTLP/HTTP request, in either encoding."""

import codecs
from collections.abc import Callable

from runs.core.json.values import JsonObject, loads
from runs.core.problems import Problem
from runs.formats.readers.otlp import documents, logs
from runs.formats.readers.otlp.spans import Span


def spans_in(body: bytes, is_protobuf: bool, report: Callable[[Problem], None]) -> list[Span]:
    if is_protobuf:
        from runs.formats.readers.otlp import protobuf

        return list(protobuf.spans_of(body, report))
    return list(documents.spans_of(_document(body, "resourceSpans"), report))


def logs_in(body: bytes, is_protobuf: bool, report: Callable[[Problem], None]) -> list[logs.LogRecord]:
    if is_protobuf:
        from runs.formats.readers.otlp import protobuf

        return list(protobuf.logs_of(body))
    return list(logs.logs_of(_document(body, "resourceLogs"), report))


def _document(body: bytes, key: str) -> JsonObject:
    export = loads(body.removeprefix(codecs.BOM_UTF8).strip() or b"{}")
    if not isinstance(export, dict):
        raise Problem("bad_otlp", f'An OTLP export is a JSON object with "{key}".')
    return export
