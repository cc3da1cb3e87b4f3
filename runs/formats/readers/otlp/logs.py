"""Converts OTLP log records to events. Some instrumentations send a model's messages that way, apart from its span."""

import re
from collections.abc import Callable, Iterable, Iterator

import msgspec

from runs.core.events.event import Event, check_size
from runs.core.json.values import Json, JsonObject, as_text, too_deep
from runs.core.problems import Problem
from runs.formats.readers.otlp import documents, messages
from runs.formats.readers.otlp.conversation import digest
from runs.formats.readers.otlp.events import SpanConverter, stored_time
from runs.formats.readers.otlp.spans import Span
from runs.formats.shared.chat import as_dict, objects, parsed, rest

_MESSAGE = re.compile(r"gen_ai\.(system|developer|user|assistant|tool)\.message")
_CHOICE, _DETAILS = "gen_ai.choice", "gen_ai.client.inference.operation.details"


class LogRecord(msgspec.Struct):
    trace: str | None
    span: str | None
    time: int  # In nanoseconds.
    name: Json
    body: Json
    severity: Json
    attributes: JsonObject
    resource: JsonObject
    scope: JsonObject
    sent_span: str = ""  # The span's id as it was written, which stored ids rest on.

    @property
    def event_name(self) -> str:
        return as_text(self.name or self.attributes.get("event.name"))

    @property
    def holds_messages(self) -> bool:
        name = self.event_name
        return bool(self.trace and self.span and (name in (_CHOICE, _DETAILS) or _MESSAGE.fullmatch(name)))


def logs_of(request: JsonObject, report: Callable[[Problem], None]) -> Iterator[LogRecord]:
    """The log records of one export request in JSON. `report` gets the error for each that cannot be used."""
    for group in objects(documents.listed(request, "resourceLogs")):
        resource = documents.attributes_of(group.get("resource"))
        for scoped in objects(documents.listed(group, "scopeLogs")):
            scope = documents.scope_of(scoped)
            for log in objects(documents.listed(scoped, "logRecords")):
                try:
                    yield _log(log, resource, scope)
                except Problem as problem:
                    report(problem)


def _log(log: JsonObject, resource: JsonObject, scope: JsonObject) -> LogRecord:
    return LogRecord(
        trace=documents.id_of(documents.member(log, "traceId"), 16, any_ids=True),
        span=documents.id_of(documents.member(log, "spanId"), 8, any_ids=True),
        time=documents.time_of(log, "timeUnixNano") or documents.time_of(log, "observedTimeUnixNano"),
        name=documents.member(log, "eventName"),
        body=documents.value_of(log.get("body")),
        severity=documents.member(log, "severityText") or documents.member(log, "severityNumber"),
        attributes=documents.attributes_of(log),
        resource=resource,
        scope=scope,
        sent_span=as_text(log.get("spanId")),
    )


def events_of(logs: Iterable[LogRecord], report: Callable[[Problem], None]) -> list[Event]:
    """The events of one span's log records. They are converted together, since a message's id rests on those before."""
    logs = sorted({digest(msgspec.to_builtins(log)): log for log in logs}.values(), key=lambda log: log.time)
    events = []
    try:
        if said := [log for log in logs if log.holds_messages]:
            span = Span(said[0].trace or "", said[0].span or "", None, "", 0, 0, False, {}, scope=said[0].scope)
            timed = [(log.time, message) for log in said for message in _messages(log)]
            events = [event for _, event in SpanConverter(span, "", set()).convert_logs(timed)]
        events += [_plain_event(log) for log in logs if not log.holds_messages]
    except Problem as problem:
        report(problem)
    except RecursionError:
        report(too_deep())
    return events


def is_whole(logs: list[LogRecord]) -> bool:
    """Whether a span's records need no more: they hold no messages, or the model's reply."""
    names = {log.event_name for log in logs if log.holds_messages}
    return not names or _DETAILS in names or _CHOICE in names


def _messages(log: LogRecord) -> list[JsonObject]:
    name, body = log.event_name, as_dict(parsed(log.body))
    if name == _DETAILS:
        return messages.all_in(log.attributes | body)
    role = match[1] if (match := _MESSAGE.fullmatch(name)) else "assistant"
    message = {"role": role, **(as_dict(body.get("message")) if name == _CHOICE else body)}
    if name == _CHOICE and "tool_calls" in body:
        message["tool_calls"] = body["tool_calls"]
    if role == "tool":
        message["tool_call_id"] = message.pop("id", None)
    # With content capture off, a record says only that there was a message.
    has_content = role == "tool" or message.get("content") or message.get("tool_calls")
    return [message] if has_content else []


def _plain_event(log: LogRecord) -> Event:
    data = {"message": log.body, "name": log.name, "severity": log.severity}
    data |= {"attributes": log.attributes, "resource": log.resource, "scope": log.scope}
    event_id = f"log:{digest([log.time, log.sent_span, data])}"
    event = Event(id=event_id, type="log", time=stored_time(log.time), parent_id=log.span, data=rest(data))
    check_size(event)
    return event
