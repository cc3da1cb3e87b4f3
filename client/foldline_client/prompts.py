"""Makes a request's messages, tools and settings into what is stored: chat messages, and no credentials.

JSON that a message holds as text is stored as a value under `args` or `result`, as in the call's own events, so that
an admin's path masks find it. `style` says how to write it as it was.
"""

from __future__ import annotations

import ast
import contextlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from .values import Json, is_plain, present, to_json

EDITED_ARGUMENTS = "The reviewer wants other arguments: "

_STYLES: dict[str | None, Callable[[Any], str]] = {
    None: lambda value: json.dumps(value, ensure_ascii=False, separators=(",", ":")),
    "spaced": lambda value: json.dumps(value, ensure_ascii=False),
    "escaped": json.dumps,
    "python": repr,
}
_CREDENTIALS = re.compile(
    r"(?i).*(?:api.?key|access.?key|private.?key|subscription.?key|secret|passw|credential|authoriz|bearer|cookie).*"
    r"|.*(?:headers?|token|client|proxy|base_?url|api_base|endpoint|endpoint_url)|(?:.*[_-])?auth|key|extra_query"
)
_SCHEMAS = ("schema", "json_schema", "parameters", "input_schema", "response_schema", "response_json_schema")
_LONGEST_LITERAL = 200_000


def prompt_of(
    messages: Iterable[Any],
    tools: Iterable[Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    objects: Mapping[str, Any] | None = None,
) -> dict[str, list[Json]]:
    """`objects` has the tools' results that were not text, by the text that the model got for each."""
    listed: list[Json] = []
    for item in map(to_json, [messages] if isinstance(messages, str) else messages):
        _add(listed, item if isinstance(item, dict) else {"role": "user", "content": item}, objects or {})
    prompt = {"messages": listed}
    if tools is not None:
        given = map(to_json, tools)
        prompt["tools"] = [_tool(tool) if isinstance(tool, dict) else {"name": str(tool)} for tool in given]
    if settings is not None:
        prompt["settings"] = [{key: value} for key, value in _without_credentials(to_json(settings)).items()]
    return prompt


def _tool(tool: Json) -> Json:
    """A hosted tool's definition may hold the headers with which the provider reaches it."""
    is_function = tool.get("type", "function") == "function"
    return tool if is_function else _without_credentials(tool)


def _without_credentials(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_credentials, value))
    if not isinstance(value, dict):
        return value
    kept = {key: item for key, item in value.items() if item is not None and not _CREDENTIALS.fullmatch(key)}
    return {key: item if key in _SCHEMAS else _without_credentials(item) for key, item in kept.items()}


def _add(listed: list[Json], item: Json, objects: Mapping[str, Any]) -> None:
    """Add a chat message, or an item of the Responses API. Other shapes are the server's to read."""
    kind = str(item.get("type"))
    if item.get("role") == "tool" and "content" in item:
        rest = {key: value for key, value in item.items() if key != "content"}
        listed.append(rest | _result(item["content"], objects))
    elif isinstance(item.get("tool_calls"), list):
        listed.append(present(**item) | {"tool_calls": list(map(_chat_call, item["tool_calls"]))})
    elif kind == "message" and "role" in item:
        listed.append({"role": item["role"], "content": item.get("content")})
    elif "role" in item:
        listed.append(present(**item))
    elif kind.endswith("_output") and "call_id" in item:
        listed.append({"role": "tool", "tool_call_id": item["call_id"], **_result(item.get("output"), objects)})
    elif kind.endswith("_call") and "call_id" in item:
        if not listed or listed[-1].get("role") != "assistant":
            listed.append({"role": "assistant", "content": None})
        listed[-1].setdefault("tool_calls", []).append(_item_call(item))
    elif kind == "reasoning":
        listed.append({"role": "assistant", "content": None, "reasoning": item.get("summary") or []})
    elif kind.startswith(("mcp_", "compaction")) or kind.endswith("_call"):  # What the provider did by itself.
        listed.append({"role": "assistant", "content": [_opened(item)]})
    else:
        listed.append(item)


def _opened(item: Json) -> Json:
    rest = {key: value for key, value in item.items() if key != "arguments" and value is not None}
    return rest | _arguments(item["arguments"]) if "arguments" in item else rest


def _chat_call(call: Any) -> Any:
    if not isinstance(call, dict) or not isinstance(function := call.get("function"), dict):
        return call
    return {"id": call.get("id"), "name": function.get("name"), **_arguments(function.get("arguments"))}


def _item_call(item: Json) -> Json:
    given: Any = next((item[key] for key in ("arguments", "input", "action", "operation") if key in item), {})
    name = item.get("name") or item["type"].removesuffix("_call")
    return {"id": item["call_id"], "name": name, **_arguments(given)}


def _arguments(given: Any) -> Json:
    value = _parsed(given)
    return {"args": value, **(_style_of(value, given) or {})}


def _result(given: Any, objects: Mapping[str, Any]) -> Json:
    if not isinstance(given, str):
        return {"content": given} if isinstance(given, list) else {"result": given}
    before, notice, rest = given.partition(EDITED_ARGUMENTS)
    with contextlib.suppress(ValueError, RecursionError):
        if notice:
            args, end = json.JSONDecoder().raw_decode(rest)
            return {"before": before + notice, "args": args, "style": "spaced", "after": rest[end:]}
    value = _parsed(given)
    if value is not given and (style := _style_of(value, given)) is not None:
        return {"result": value, **style}
    return {"result": objects[given], "restated": True} if given in objects else {"result": given}


def opened_text(text: str, key: str) -> Json:
    """A text under `key`: as the value that it holds, if it holds one. `as_text` gives it back."""
    value = _parsed(text)
    return {key: value, **(_style_of(value, text) or {})}


def as_text(value: Any, style: str | None) -> str:
    return value if isinstance(value, str) else _STYLES.get(style, _STYLES[None])(value)


def _parsed(given: Any) -> Any:
    if not isinstance(given, str) or given[:1] not in ("{", "["):
        return given
    is_python = given.lstrip("[").startswith("{'") and len(given) < _LONGEST_LITERAL
    with contextlib.suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        if is_plain(value := ast.literal_eval(given) if is_python else json.loads(given)):
            return to_json(value)
    return given


def _style_of(value: Any, text: Any) -> Json | None:
    if value is text:
        return {}
    return next((present(style=name) for name, write in _STYLES.items() if write(value) == text), None)
