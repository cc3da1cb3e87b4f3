"""Converts one message, with its `content` or its `parts`, or a whole response of a model's API."""

import re
from dataclasses import dataclass, field

from runs.core.json.aliases import Aliases, normalise_key, rest
from runs.core.json.loose import as_dict, parsed
from runs.core.json.values import Json, JsonObject, as_text
from runs.formats.files.any_case import keyed_like
from runs.formats.shared.chat.events import add_extra, call, new_event, result
from runs.formats.shared.chat.parts import PART, looks_failed, tool_events
from runs.formats.shared.chat.usage import usage_in
from runs.formats.shared.chat.values import objects, plain

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool", "toolresult": "tool"}
_LANGCHAIN_TYPES = ("human", "ai", "system", "tool", "function", "chat", "remove")
_PYDANTIC_KINDS = {"request": "user", "response": "assistant"}
_BODIES = ("content", "parts", "tool_calls", "function_call", "toolCalls")
_FIELDS = Aliases(
    calls="tool_call_states tool_calls tool_requests tool_invocations",
    thoughts="thoughts",
    model="model model_name model_id model_version",
    around="response_metadata model_info metadata",
)
_TEXTS = ("", "text", "userprompt", "inputtext", "outputtext")
_THOUGHTS = ("thinking", "redactedthinking", "reasoning", "think")
_CALL_ITEM = re.compile(
    r"(?:function|custom_tool|mcp|computer|apply_patch|\w*(?:search|shell|interpreter|generation))_call"
)
_MARKS = ("stepstart", "stepfinish", "patch", "snapshot", "sourceurl", "compaction", "retry", "agent")


@dataclass
class _Step:
    """What a model said and did at one go. A message may hold several, with the results between them."""

    said: list[Json] = field(default_factory=list)
    thoughts: list[Json] = field(default_factory=list)
    tools: list[JsonObject] = field(default_factory=list)  # Calls and results, as events.
    system: list[Json] = field(default_factory=list)
    marks: list[JsonObject] = field(default_factory=list)  # What else its parts hold.


def flatten(value: Json) -> Json:
    """A LangChain message out of its `dumpd` or `message_to_dict` wrapper. Anything else as it is."""
    if not isinstance(value, dict):
        return value
    kwargs, path, data = value.get("kwargs"), value.get("id"), value.get("data")
    if "lc" in value and isinstance(kwargs, dict) and isinstance(path, list) and path and "Message" in str(path[-1]):
        return keyed_like(value, {"type": str(path[-1]).partition("Message")[0].lower(), **kwargs})
    if len(value) == 2 and value.get("type") in _LANGCHAIN_TYPES and isinstance(data, dict) and "content" in data:
        return keyed_like(value, {**data, "type": value["type"]})
    return value


def role_of(message: Json) -> str | None:
    """`user`, `assistant`, `tool`, `system` and so on; None for what is not a flat message."""
    if not isinstance(message, dict) or not any(key in message for key in _BODIES):
        return None
    role = message.get("role")
    if not isinstance(role, str):
        role = str(message.get("type")).removesuffix("MessageChunk").lower()
        if role not in _LANGCHAIN_TYPES or role == "remove":
            return _PYDANTIC_KINDS.get(as_text(message.get("kind"))) if "parts" in message else None
    role = role.strip().lower()
    return _ROLES.get(role, role)


def events_of(message: Json) -> list[JsonObject]:
    """The events of one message, response or Responses item, in order. Empty if it is none of these."""
    message = flatten(message)
    role = role_of(message)
    if role is None:
        return _response_events(message) or _item_events(message) if isinstance(message, dict) else []
    key = "parts" if isinstance(message.get("parts"), list) else "content"
    steps = _steps(message.get(key), are_parts=key == "parts")
    if role == "assistant":
        return _replies(message, key, steps)
    said, tools = [each for step in steps for each in step.said], [each for step in steps for each in step.tools]
    content = _content(said, message.get(key))
    is_one_result = key == "content" and (content or message.get("tool_call_id"))
    if role == "tool" and (is_one_result or not (tools or steps[0].marks)):
        return [_tool_message(keyed_like(message, {"content": content, **rest(message, "parts")}))]
    system = [new_event("message", {"role": "system", "content": text}, {}) for step in steps for text in step.system]
    is_silent = not content and bool(tools or system or steps[0].marks or key == "parts")
    own = [] if is_silent else [new_event("message", {"role": role, "content": content}, {})]
    events = [*system, *tools, *own]
    if "usage" in message and (usage := usage_in(message)) and usage["output_tokens"]:  # A model played the user.
        events.append(new_event("model.responded", {"usage": usage}, {}))
    for event in (own or events)[:1]:
        add_extra(event, rest(message, "role", "type", key) | rest({"parts": steps[0].marks}))
    return events


def _steps(content: Json, *, are_parts: bool) -> list[_Step]:
    steps = [_Step()]
    for part in content if isinstance(content, list) else ():
        step, found = steps[-1], PART.of(as_dict(part))
        kind, fields = normalise_key(found.get("kind", str) or ""), found.record
        text_key = next((key for key in ("text", "data", "value") if key in fields), "content")
        if kind == "stepstart" and (step.said or step.tools or step.thoughts):
            steps.append(_Step())
        elif kind != "text" and (tools := tool_events(fields)) and (kind != "retryprompt" or fields.get("tool_name")):
            step.tools += tools
        elif kind in _THOUGHTS or fields.get("thought") is True or "reasoningContent" in fields:
            step.thoughts.append(part)
        elif kind in ("systemprompt", "retryprompt") or fields.get("synthetic") is True:
            step.system.append(fields.get(text_key))
        elif kind.startswith("toolapproval"):
            step.marks.append(part)
        elif not are_parts and (kind != "text" or text_key == "text"):
            step.said.append(part)
        elif kind in _TEXTS and text_key in fields:
            step.said += fields[text_key] if isinstance(fields[text_key], list) else [fields[text_key]]
            step.marks += filter(None, [rest(fields, text_key, *found.keys["kind"])])
        elif kind in _MARKS or kind.startswith("data"):
            step.marks += [part] if len(part) > 1 else []
        elif part != {"type": "text"}:  # As a trace has it when content is not captured.
            step.said.append(part)
    return steps


def _content(said: list[Json], whole: Json) -> Json:
    return plain([each for each in said if each is not None]) or "" if isinstance(whole, list) else whole


def _replies(message: JsonObject, key: str, steps: list[_Step]) -> list[JsonObject]:
    found = _FIELDS.of(message)
    listed = objects(found.take("calls", list)) or objects([message.get("function_call")])
    # LlamaIndex and early LangChain keep them with the provider's fields.
    if not listed and "tool_calls" not in message:
        kwargs = as_dict(message.get("additional_kwargs"))
        listed = objects(kwargs.get("tool_calls")) or objects([kwargs.get("function_call")])
    own = [event for part in listed for event in tool_events(part, "call")]
    # LangChain lists a call both in `tool_calls` and among the provider's own parts.
    ids = {event["correlation_id"] for event in own}
    around = [_FIELDS.of(as_dict(message[name])) for name in found.keys["around"]]
    model = found.take("model", str) or next(filter(None, (each.get("model", str) for each in around)), None)
    # OpenCode counts each step on a part of its own, and only the last one on the message.
    usages = [next(filter(None, map(usage_in, step.marks)), None) for step in steps]
    whole = usage_in(message, found.taken)
    usages[-1] = usages[-1] if any(usages) else whole
    steps[0].thoughts += objects(found.take("thoughts", list))
    events: list[JsonObject] = []
    for step, usage in zip(steps, usages, strict=True):
        content = _content(step.said + step.system, message.get(key))
        data = {"model": model, "content": content, "reasoning": step.thoughts, "usage": usage}
        extra = {} if events else found.rest("role", "type", key, "function_call", "tool_calls")
        tools = [each for each in step.tools if each["type"] != "tool.called" or each["correlation_id"] not in ids]
        tools += own if step is steps[-1] else []
        tools.sort(key=lambda event: event["type"] == "tool.result")
        events += [new_event("model.responded", rest(data), extra | rest({"parts": step.marks})), *tools]
    return events


def _tool_message(message: JsonObject) -> JsonObject:
    (event,) = tool_events(keyed_like(message, rest(message, "role", "type", "id")), "result")
    data, kwargs = event["data"], as_dict(message.get("additional_kwargs"))
    event["correlation_id"] = event["correlation_id"] or as_text(kwargs.get("tool_call_id")) or None
    if as_dict(kwargs.get("lc_data")).get("decision") == "reject":
        data |= {"ok": False, "error": data.pop("result", data.get("error")), "rejected": True}
    if data[key := "result" if data["ok"] else "error"] is None:
        data[key] = message.get("content")
    return add_extra(event, rest({"id": message.get("id")}))


def _response_events(response: JsonObject) -> list[JsonObject]:
    """The events of a whole response, which has the usage outside the message."""
    found = _FIELDS.of(response)
    counted = {"role": "assistant", "content": "", "model": found.take("model", str)}
    counted["usage"] = response[found.taken[-1]] if usage_in(response, found.taken) and found.taken else None
    extra = found.rest("choices", "candidates", "output")
    choices = objects(response.get("choices") or response.get("candidates") or [response.get("output")])
    key = "content" if "candidates" in response else "message"
    if choices and isinstance(first := choices[0].get(key), dict) and any(name in first for name in _BODIES):
        reply, *calls = events_of(keyed_like(response, rest(counted) | first))
        return [add_extra(reply, extra | rest(choices[0], key) | rest({"other_choices": choices[1:]})), *calls]
    if response.get("object") != "response":
        return []
    events = [event for item in objects(response.get("output")) for event in events_of(item)]
    reply = add_extra(events_of(counted)[0], extra)
    if said := next((event for event in events if event["type"] == "model.responded"), None):
        said["data"] = reply["data"] | said["data"]
        return events
    return [reply, *events]


def _item_events(item: JsonObject) -> list[JsonObject]:
    """The events of a Responses API item that is not a message."""
    kind = as_text(item.get("type"))
    call_id = item.get("call_id") or item.get("id")
    if kind == "reasoning":
        key = next((key for key in ("text", "content") if isinstance(item.get(key), str)), "summary")
        return [new_event("reasoning", {"text": plain(item.get(key)) or ""}, rest(item, "type", key))]
    if kind.endswith("_output") and "call_id" in item:
        key = "output" if "output" in item else "tools"
        output = parsed(plain(item.get(key)))
        return [add_extra(result(call_id, output, ok=not looks_failed(output)), rest(item, "type", "call_id", key))]
    if not _CALL_ITEM.fullmatch(kind) or (kind == "function_call" and not item.get("call_id")):
        return []
    key = next((key for key in ("arguments", "input", "action") if key in item), "")
    called = call(call_id, item.get("name") or kind.removesuffix("_call"), item.get(key))
    if item.get("call_id") is not None:
        return [add_extra(called, rest(item, "type", "call_id", "name", key))]
    # The provider ran this tool itself, so the one item is both the call and its result.
    ok = item.get("status") != "failed" and not item.get("error")
    return [called, result(call_id, rest(item, "type", "id", "name", key), ok=ok)]
