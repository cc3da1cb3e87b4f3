"""The OTLP/HTTP routes. Their replies follow that protocol and not the rest of the API, since exporters call them."""

import logging
import zlib
from collections.abc import Callable

from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from accounts.access import Principal
from runs.core import limits
from runs.core.json.values import dumps, repair, too_deep
from runs.core.problems import Problem, too_large
from runs.formats.readers.otlp import request as otlp_request
from runs.importing import otlp, otlp_logs
from runs.web import bodies
from runs.web.auth import authenticate
from runs.web.replies import outage, problem_reply

PROTOBUF, JSON = "application/x-protobuf", "application/json"
_PROTOBUF_TYPES = (PROTOBUF, "application/protobuf")

Report = Callable[[Problem], None]
Store = Callable[[HttpRequest, Principal, Report], None]

logger = logging.getLogger("foldline")


@csrf_exempt
def export(request: HttpRequest) -> HttpResponse:
    return _receive(request, _store_spans, "rejectedSpans")


@csrf_exempt
def export_logs(request: HttpRequest) -> HttpResponse:
    return _receive(request, _store_logs, "rejectedLogRecords")


def _receive(request: HttpRequest, store: Store, count_key: str) -> HttpResponse:
    is_protobuf = request.content_type in _PROTOBUF_TYPES
    errors: list[Problem] = []
    try:
        if request.method != "POST":
            response = _failure(Problem("method_not_allowed", "This route takes POST.", status=405), is_protobuf)
            response.headers["Allow"] = "POST"
            return response
        who = authenticate(request.headers.get("Authorization"))
        who.require_write()
        store(request, who, errors.append)
    except Problem as problem:
        return _failure(problem, is_protobuf)
    except RecursionError:
        return _failure(too_deep(), is_protobuf)
    except (DatabaseError, InterfaceError) as error:  # An exporter drops its spans on a 500, and retries a 503.
        logger.warning("An OTLP export could not be stored: %s", error)
        return _failure(outage(), is_protobuf)
    return _success(errors, is_protobuf, count_key)


def _store_spans(request: HttpRequest, who: Principal, report: Report) -> None:
    is_protobuf, body = _is_protobuf(request), _body(request)
    traces = otlp.record_spans(project=who.project, by=who.by, body=body, is_protobuf=is_protobuf, report=report)
    otlp_logs.release(who.project, traces)


def _store_logs(request: HttpRequest, who: Principal, report: Report) -> None:
    is_protobuf = _is_protobuf(request)
    records = otlp_request.logs_in(_body(request), is_protobuf, report)
    otlp_logs.record_logs(project=who.project, by=who.by, records=records, report=report)


def _is_protobuf(request: HttpRequest) -> bool:
    if request.content_type not in (JSON, *_PROTOBUF_TYPES):
        raise Problem("bad_content_type", f"Send OTLP with the Content-Type {PROTOBUF} or {JSON}.", status=415)
    return request.content_type != JSON


def _body(request: HttpRequest) -> bytes:
    encoding = request.headers.get("Content-Encoding", "").lower()
    if encoding not in ("", "identity", "gzip", "deflate"):
        raise Problem("bad_encoding", f"Bodies in {encoding[:20]!r} cannot be read. Compress with gzip.", status=415)
    body = bodies.raw_body(request)
    if encoding != "deflate":
        return body
    try:
        body = zlib.decompressobj().decompress(body, limits.REQUEST_BYTES + 1)
    except zlib.error as error:
        raise Problem("bad_encoding", f"The deflate stream is damaged: {error}") from None
    if len(body) > limits.REQUEST_BYTES:
        raise too_large(limits.REQUEST_TOO_LARGE)
    return body


def _success(errors: list[Problem], is_protobuf: bool, count_key: str) -> HttpResponse:
    message = repair(" ".join(dict.fromkeys(problem.detail for problem in errors[:5])))
    if is_protobuf:
        from runs.formats.readers.otlp import protobuf

        return HttpResponse(protobuf.export_reply(len(errors), message), content_type=PROTOBUF)
    partial = {"partialSuccess": {count_key: str(len(errors)), "errorMessage": message}}
    return HttpResponse(dumps(partial if errors else {}), content_type=JSON)


def _failure(problem: Problem, is_protobuf: bool) -> HttpResponse:
    """An error reply with the API's usual headers and a `google.rpc.Status` as its body."""
    response, message = problem_reply(problem), repair(str(problem))
    response.status_code = 400 if problem.status == 422 else problem.status
    response.headers["Content-Type"] = PROTOBUF if is_protobuf else JSON
    if is_protobuf:
        from runs.formats.readers.otlp import protobuf

        response.content = protobuf.status_reply(message)
    else:
        response.content = dumps({"message": message})
    return response
