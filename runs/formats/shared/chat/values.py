"""Reads the values of a log, in which a field may go by several names."""

from runs.core.json.aliases import rest
from runs.core.json.values import Json, JsonObject

_TEXT_PARTS = ("text", "input_text", "output_text", "summary_text")
_KIND_KEYS = ("type", "block_type", "content_type")


def objects(value: Json) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def plain(content: Json) -> Json:
    """Content as one string if it is nothing but text, else as it is."""
    parts = [content] if isinstance(content, dict) else content
    if isinstance(parts, list) and parts and all(map(_is_text, parts)):
        return "\n".join(part if isinstance(part, str) else _text_in(part) for part in parts)
    return content


def _is_text(part: Json) -> bool:
    if not isinstance(part, dict):
        return isinstance(part, str)
    is_bare = not rest(part, *_KIND_KEYS, "text", "cache_control", "index")
    return (
        is_bare and all(part.get(key, "text") in _TEXT_PARTS for key in _KIND_KEYS) and isinstance(_text_in(part), str)
    )


def _text_in(part: JsonObject) -> Json:
    """OpenAI's thread messages have it under `value`, beside its annotations."""
    text = part.get("text")
    return text.get("value") if isinstance(text, dict) and not rest(text, "value") else text
