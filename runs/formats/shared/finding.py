"""Finds records by their structure: the list inside a document, and the message inside an envelope."""

import re
from collections import deque
from collections.abc import Iterator

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, as_text
from runs.formats.files.any_case import keyed_like, meanings, names_in
from runs.formats.shared import chat

ENVELOPES = ("message", "event", "info", "output", "data", "payload", "content", "response", "msg", "item", "body")
ROLES = ("system", "developer", "user", "assistant", "tool")
# Where a conversation is, best first. A runtime may keep other, partial copies of it.
MESSAGE_LISTS = names_in("messages traj trajectory conversation history chat_history transcript input items")
CONVERSATIONS = (*MESSAGE_LISTS, "message_thread", "contents", "events")
_DEPTH = 6
_FIELDS = chat.Aliases(
    role="role speaker sender from author message_type type kind source",
    body="content parts blocks contents items text value message",
    calls="tool_calls tool_requests",
)
_SPEAKERS = meanings(
    user="user human prompt user_prompt user_input",
    assistant="assistant ai model gpt bot agent gemini chatbot",
    tool="tool tool_result tool_results function observation function_execution_result",
    system="system developer",
)
_DECORATION = re.compile(r"^(?:messagerole|authorrole)?\.?|\.?(?:message|msg)$")


def lists_in(document: Json) -> Iterator[tuple[tuple[str, ...], list[Json]]]:
    """Each list of objects that a path of keys leads to, outermost first."""
    queue: deque[tuple[tuple[str, ...], Json]] = deque([((), document)])
    while queue:
        path, value = queue.popleft()
        if isinstance(value, list) and value and isinstance(value[0], dict):
            yield path, value
        elif isinstance(value, dict) and len(path) < _DEPTH:
            queue.extend(((*path, key), item) for key, item in value.items())


def without(document: JsonObject, path: tuple[str, ...]) -> JsonObject:
    """The document's other fields."""
    if not path[1:]:
        return chat.rest(document, path[0])
    return chat.rest(document | {path[0]: without(document[path[0]], path[1:])})


def opened(record: JsonObject) -> JsonObject:
    """The record with the fields of its envelope's content beside its own. The inner ones win."""
    key = next((key for key in ENVELOPES if isinstance(record.get(key), dict)), None)
    return keyed_like(record, chat.rest(record, key) | record[key]) if key else record


def message_in(record: Json, depth: int = 3) -> JsonObject | None:
    """The record as a message that `chat` reads, whatever is around it and however it names its speaker."""
    record = chat.flatten(record)
    if not isinstance(record, dict):
        return None
    is_wrapped = "parts" in chat.as_dict(record.get("content"))
    if not is_wrapped and (chat.role_of(record) in ROLES or (not chat.role_of(record) and chat.events_of(record))):
        return record
    for key in ENVELOPES if depth else ():
        if isinstance(inner := chat.flatten(record.get(key)), dict) and (
            message := message_in(keyed_like(record, chat.rest(record, key) | inner), depth - 1)
        ):
            return message
    found = _FIELDS.of(record)
    role = next(filter(None, (_speaker(record[key]) for key in found.keys["role"])), None)
    if not role and "models_usage" in record:  # AutoGen's agents speak under their own names.
        role = "assistant"
    key = "parts" if found.key("body") == "parts" else "content"
    body = found.take("body", str | list)
    if not role or (body is None and not found.key("calls")):
        return None
    return keyed_like(record, found.rest() | {"role": role, key: body})


def _speaker(value: Json) -> str | None:
    name = chat.as_dict(value).get("role") or chat.as_dict(value).get("label") or value
    return _SPEAKERS.get(_DECORATION.sub("", normalise_key(name))) if isinstance(name, str) and len(name) < 40 else None


def messages_in(value: Json, depth: int = 4) -> list[JsonObject]:
    """The messages of a request to a model, or of its reply. Empty if it holds none."""
    value = chat.parsed(value)
    if isinstance(value, list):
        return [message for item in value for message in messages_in(item, depth - 1)] if depth else []
    if not isinstance(value, dict):
        return []
    if message := message_in(value):
        return [message]
    for key in (*CONVERSATIONS, "generations", "prompt", "kwargs", "args") if depth else ():
        if found := messages_in(value.get(key), depth - 1):
            config = chat.as_dict(value.get("config")) | value
            given = next(filter(None, map(config.get, ("system", "system_instruction", "systemInstruction"))), None)
            system = chat.as_dict(given).get("parts", given)
            return [{"role": "system", "content": system}, *found] if as_text(system) else found
    return []
