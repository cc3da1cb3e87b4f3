"""What a replay needs beside a call's text: the model's whole reply, and the Python types in a tool's result."""

from __future__ import annotations

import dataclasses
import enum
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, TypeAdapter

from .. import hints
from ..errors import Unrestorable
from ..prompts import as_text, opened_text
from ..replay.playback import Playback
from ..replay.raised import loaded_class, name_of
from ..values import MAX_DEPTH, Json, is_plain, present, to_json

LEFT_OUT = {"left_out": True}
_LARGEST_REPLY = 2 << 20
_ARGUMENTS = ("arguments", "partial_json", "args", "input")
_CONTENT = {"$": "content"}
_COLLECTIONS = (list, tuple, set, frozenset)


def packed_reply(make: Callable[[], Any], content: str) -> Any:
    """A reply with its text left to `content`, and each call's arguments as a value under `args`, for path masks."""

    def pack(value: Any, key: str = "") -> Any:
        is_text = isinstance(value, str)
        if key in _ARGUMENTS and (is_text or (key != "args" and isinstance(value, dict))):
            return {"$": "text", **opened_text(value, "args")} if is_text else {"$": "value", "args": value}
        if key == "output" and is_text:
            return {"$": "text", **opened_text(value, "result")}
        if isinstance(value, dict) and key != "args":
            return {name: pack(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return list(map(pack, value))
        return _CONTENT if content and value == content else value

    try:
        packed = pack(to_json(make()))
    except Exception:  # A reply that we cannot read must not break the agent.
        return LEFT_OUT
    return packed if len(json.dumps(packed)) < _LARGEST_REPLY else LEFT_OUT


def unpacked_reply(value: Any, content: str = "", key: str = "") -> Any:
    if isinstance(value, list):
        return [unpacked_reply(item, content) for item in value]
    if not isinstance(value, dict):
        return value
    if value == _CONTENT:
        return content
    if value.get("$") == "text":
        return as_text(value.get("args", value.get("result")), value.get("style"))
    if value.get("$") == "value" or key == "args":
        return to_json(value["args"] if key != "args" else value)
    return {name: unpacked_reply(item, content, name) for name, item in value.items()}


def types_in(value: Any, _depth: int = 0) -> Json | None:
    """The classes that `to_json` loses, in the value's own shape. None if it is plain JSON."""
    kind = type(value)
    if _depth >= MAX_DEPTH // 4:  # It may refer to itself.
        return None if is_plain(value) else {"type": "deep"}
    if kind in _COLLECTIONS:
        items = [types_in(item, _depth + 1) for item in value]
        is_even = all(item == items[0] for item in items)
        shape = present(each=items[0] if items else None) if is_even else {"items": items}
        return present(type=None if kind is list else name_of(kind), **shape) or None
    if isinstance(value, dict):
        fields, own = value, present(keys=next((name_of(type(key)) for key in value if type(key) is not str), None))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
        own = {"type": name_of(kind)}
    else:
        return None if kind is str or is_plain(value) else {"type": name_of(kind)}
    inner = present(**{str(to_json(key)): types_in(item, _depth + 1) for key, item in fields.items()})
    return present(**own, fields=inner or None) or None


def typed(value: Any) -> Json:
    return present(value=to_json(value), types=types_in(value))


def restored(playback: Playback, step: object, value: Any, types: Json | None) -> Any:
    try:
        return _restored(to_json(value), types)
    except Exception as error:
        why = error if isinstance(error, Unrestorable) else "a value that no longer fits its class"
        raise playback.fail(Unrestorable(f"A replay cannot rebuild {step}: it holds {why}.")) from None


def _restored(value: Any, types: Json | None) -> Any:
    if not types:
        return value
    if isinstance(value, list):
        value = list(map(_restored, value, types.get("items") or [types.get("each")] * len(value)))
    elif isinstance(value, dict):
        value = {key: _restored(item, types.get("fields", {}).get(key)) for key, item in value.items()}
    if "keys" in types:
        return {_instance(types["keys"], key): item for key, item in value.items()}
    return _instance(types["type"], value) if "type" in types else value


def _instance(name: str, value: Any) -> Any:
    kind = loaded_class(name)
    if kind and issubclass(kind, BaseModel):
        return kind.model_validate(value, by_name=True, strict=False)
    if kind and dataclasses.is_dataclass(kind):
        make: Any = kind
        return make(**{field.name: value[field.name] for field in dataclasses.fields(kind) if field.init})
    if kind in (*_COLLECTIONS, float, Decimal):
        return kind(value)
    if kind and issubclass(kind, (enum.Enum, int, *hints.SENT_AS_TEXT)):
        return TypeAdapter(kind).validate_python(value)
    raise Unrestorable(f"a {name}, which is not JSON, nor a dataclass or Pydantic model at the top of a loaded module")
