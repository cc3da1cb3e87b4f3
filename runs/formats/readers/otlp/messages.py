"""Converts the messages on a span, under each convention, to the events that `chat` gives."""

import re

from runs.core.json.values import Json, JsonObject, as_text
from runs.formats.files.any_case import keyed_like
from runs.formats.readers.otlp.spans import Span
from runs.formats.shared import chat
from runs.formats.shared.chat import as_dict, objects, parsed, rest

_MESSAGE_KEYS = ("role", "lc", "call_id", "summary")
_PROMPTS = ("gen_ai.input.messages", "gen_ai.prompt", "ai.prompt.messages")
_REPLIES = ("gen_ai.output.messages", "gen_ai.completion")
_FLAT_PROMPT = re.compile(r"(?:llm\.input_messages|gen_ai\.prompt|llm\.prompts)\.(\d{1,6}\..+)")
_FLAT_REPLY = re.compile(r"(?:llm\.output_messages|gen_ai\.completion|llm\.completions)\.(\d{1,6}\..+)")
_MESSAGE_EVENT = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def take_prompt(span: Span) -> list[JsonObject]:
    """What the model was given. The attributes that held it are taken off the span."""
    instructions = span.attributes.pop("gen_ai.system_instructions", None)
    found = _take(span.attributes, _PROMPTS, _FLAT_PROMPT, "user") or _prompt_in_events(span)
    if instructions:
        found = [_as_message(parsed(instructions), "system"), *found]
    return events_of(found)


def take_reply(span: Span) -> list[JsonObject]:
    """What the model answered. The attributes that held it are taken off the span."""
    found = _take(span.attributes, _REPLIES, _FLAT_REPLY, "assistant")
    if not found and (text := span.attributes.pop("ai.response.text", None) or _plain_output(span)):
        found = [{"role": "assistant", "content": text}]
    choices = span.events("gen_ai.choice")
    return events_of(found or [_as_message(parsed(choice.get("message")), "assistant") for choice in choices])


def take_transcript(span: Span) -> list[JsonObject]:
    """The whole conversation, which Pydantic AI puts on a run's span."""
    return events_of(_take(span.attributes, ("pydantic_ai.all_messages",), _FLAT_REPLY, "assistant"))


def all_in(attributes: JsonObject) -> list[JsonObject]:
    """The prompt and the reply in a log record's attributes, as messages."""
    instructions = attributes.get("gen_ai.system_instructions")
    first = [_as_message(parsed(instructions), "system")] if instructions else []
    return (
        first
        + _take(attributes, _PROMPTS, _FLAT_PROMPT, "user")
        + _take(attributes, _REPLIES, _FLAT_REPLY, "assistant")
    )


def events_of(messages: list[JsonObject]) -> list[JsonObject]:
    events = []
    for message in messages:
        if isinstance(message.get("parts"), list):
            events += _events_of_parts(message)
        else:
            lacks_content = "role" in message and "content" not in message
            events += chat.events_of(keyed_like(message, {"content": None, **message}) if lacks_content else message)
    return events


def _plain_output(span: Span) -> Json:
    """The reply in `gen_ai.output`, where any-agent puts either that or its own list of calls."""
    output = span.attributes.get("gen_ai.output")
    return span.attributes.pop("gen_ai.output") if isinstance(output, str) and '"tool.name"' not in output else None


def _take(attributes: JsonObject, keys: tuple[str, ...], flattened: re.Pattern[str], role: str) -> list[JsonObject]:
    for key in keys:
        if held := attributes.pop(key, None):
            held = parsed(held)
            listed = list(map(parsed, held)) if isinstance(held, list) else []
            is_messages = listed and all(map(_is_message, listed))
            # What is not a list of messages, perhaps because it was cut to a length limit, is shown as one.
            return listed if is_messages or held == [] else [_as_message(held, role)]
    paths = {match[1]: attributes.pop(key) for key in list(attributes) if (match := flattened.match(key))}
    return [{"role": role} | _from_flat(message) for message in _items(_nest(paths))]


def _is_message(item: Json) -> bool:
    return isinstance(item, dict) and any(map(item.__contains__, _MESSAGE_KEYS))


def _as_message(held: Json, role: str) -> JsonObject:
    if isinstance(held, dict) and ("role" in held or "tool_calls" in held):
        return {"role": role, **held}
    return {"role": role, "parts": held} if isinstance(held, list) else {"role": role, "content": held}


def _prompt_in_events(span: Span) -> list[JsonObject]:
    """The messages in span events, where earlier versions of the GenAI conventions put them."""
    return [
        _as_message(parsed(event["attributes"].get("content")), match[1])
        | ({"tool_call_id": event["attributes"].get("id")} if match[1] == "tool" else {})
        for event in span.details.get("events", ())
        if (match := _MESSAGE_EVENT.fullmatch(as_text(event["name"])))
    ]


def _nest(paths: JsonObject) -> JsonObject:
    root: JsonObject = {}
    for path, value in paths.items():
        *branches, leaf = path.split(".", 12)
        holder = root
        for branch in branches:
            if not isinstance(holder.setdefault(branch, {}), dict):
                holder[branch] = {"": holder[branch]}
            holder = holder[branch]
        holder[leaf] = value
    return root


def _items(numbered: Json) -> list[JsonObject]:
    if not isinstance(numbered, dict):
        return objects(parsed(numbered))
    return objects([numbered[key] for key in sorted(numbered, key=lambda key: (len(key), key))])


def _from_flat(item: JsonObject) -> JsonObject:
    """Unwrap a flattened message. OpenInference nests each message, part and call one level deeper than OpenLLMetry."""
    message = dict(as_dict(item.get("message")) or item)
    if "tool_calls" in message:
        message["tool_calls"] = [call.get("tool_call", call) for call in _items(message["tool_calls"])]
    if parts := [part.get("message_content", part) for part in _items(message.pop("contents", None))]:
        message["content"] = [message["content"], *parts] if message.get("content") else parts
    elif isinstance(blocks := parsed(message.get("content")), list):
        has_blocks = any(as_dict(part).get("type") in ("text", "tool_use", "tool_result") for part in blocks)
        message["content"] = blocks if has_blocks else message["content"]
    return message


def _events_of_parts(message: JsonObject) -> list[JsonObject]:
    role = as_text(message.get("role")) or "user"
    texts, thoughts, called, returned = [], [], [], []
    for part in message["parts"]:
        match part:
            case {"type": "text", "content": str(text)} | {"text": str(text)}:
                texts.append(text)
            case {"type": "text"} if len(part) == 1:  # Content capture is off.
                pass
            case {"type": "reasoning" | "thinking"}:
                thoughts.append(part)
            case {"type": "tool_call"}:
                called.append(chat.call(part.get("id"), part.get("name"), part.get("arguments")))
            case {"type": "tool_call_response"}:
                output = parsed(part.get("response", part.get("result")))
                ok = not chat.looks_failed(output)
                returned.append(chat.result(part.get("id"), output, ok=ok, tool=part.get("name")))
            case {"toolUse": dict(use)}:
                called.append(chat.call(use.get("toolUseId"), use.get("name"), use.get("input")))
            case {"toolResult": dict(response)}:
                ok = response.get("status") != "error"
                returned.append(chat.result(response.get("toolUseId"), response.get("content"), ok=ok))
            case _:
                texts.append(part)
    content = texts[0] if len(texts) == 1 and isinstance(texts[0], str) else chat.plain(texts)
    if role in ("assistant", "model"):
        event = {"type": "model.responded", "data": rest({"content": content, "reasoning": thoughts})}
    elif texts:
        event = {"type": "message", "data": {"role": role, "content": content}}
    else:
        return [*returned, *called]
    return [*returned, chat.add_extra(event, rest(message, "role", "parts")), *called]
