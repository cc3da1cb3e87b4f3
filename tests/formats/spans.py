"""Builds OTLP requests in JSON, for the tests of the reader and of the live route."""

import json
from pathlib import Path

FIXTURES = Path(__file__).with_name("fixtures")
NOON = 1_772_366_400 * 10**9


def _value(value):
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    return {"stringValue": value if isinstance(value, str) else json.dumps(value)}


def pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def span(number, attributes=None, *, parent=None, trace=1, start=None, end=None, **fields):
    """Unless told otherwise, it starts `number` seconds after noon and lasts half a second."""
    start = number if start is None else start
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(NOON + int(start * 10**9)),
        "endTimeUnixNano": str(NOON + int((start + 0.5 if end is None else end) * 10**9)),
        "attributes": pairs(attributes or {}),
        **fields,
    }


def model(number, given=(), answer=None, tokens=10, **options):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": tokens}
    attributes |= {"gen_ai.input.messages": list(given), "gen_ai.output.messages": [answer] if answer else []}
    return span(number, attributes, **{"parent": 99, **options})


def tool(number, name, args, result, call_id=None, **options):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    attributes |= {"gen_ai.tool.call.arguments": args, "gen_ai.tool.call.result": result}
    return span(number, attributes | ({"gen_ai.tool.call.id": call_id} if call_id else {}), **{"parent": 99, **options})


def says(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def asks(call_id, name, **args):
    return {"role": "assistant", "parts": [{"type": "tool_call", "id": call_id, "name": name, "arguments": args}]}


def answers(call_id, response):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": response}]}


def request(*spans, resource=None):
    group = {"resource": {"attributes": pairs(resource or {})}, "scopeSpans": [{"spans": list(spans)}]}
    return json.dumps({"resourceSpans": [group]})
