"""Builds the events that readers yield."""

from runs.core.json.aliases import rest
from runs.core.json.loose import as_dict, parsed
from runs.core.json.values import Json, JsonObject, as_text


def new_event(kind: str, data: JsonObject, extra: JsonObject) -> JsonObject:
    return add_extra({"type": kind, "data": data}, extra)


def text_event(role: Json, content: Json, extra: JsonObject) -> JsonObject:
    """A `message` event, or a `reasoning` event for that role."""
    if role == "reasoning":
        return new_event("reasoning", {"text": content}, extra)
    return new_event("message", {"role": role, "content": content}, extra)


def call(call_id: Json, tool: Json, args: Json) -> JsonObject:
    """A `tool.called` event. Arguments may be JSON inside a string."""
    args = {} if args in (None, "") else parsed(args)
    data = {"tool": as_text(tool), "args": args if isinstance(args, dict) else {"input": args}}
    return {"type": "tool.called", "correlation_id": as_text(call_id) or None, "data": data}


def result(
    call_id: Json, output: Json, *, ok: bool = True, rejected: bool = False, tool: Json = None, exit_code: Json = None
) -> JsonObject:
    """A `tool.result` event."""
    data: JsonObject = {"tool": tool} if tool else {}
    data |= {"ok": True, "result": output} if ok and not rejected else {"ok": False, "error": output}
    data |= rest({"rejected": True if rejected else None, "exit_code": exit_code})
    return {"type": "tool.result", "correlation_id": as_text(call_id) or None, "data": data}


def message_of(error: Json) -> Json:
    """What an error says, be it text or an object."""
    return as_dict(error).get("message") or error


def add_extra(event: JsonObject, extra: JsonObject) -> JsonObject:
    """Add source fields that have no field of ours to the event's `data.extra`."""
    if extra:
        event["data"]["extra"] = event["data"].get("extra", {}) | extra
    return event


def with_fields(event: JsonObject, **fields: Json) -> JsonObject:
    """The event with those of `id`, `time`, `actor`, `change` and so on that are known."""
    return event | {name: value for name, value in fields.items() if value is not None}
