"""The parts of a call's tokens that have prices of their own: cache reads, cache writes and reasoning.

They are parts of `input_tokens` and `output_tokens`, never additions. Readers leave them under the provider's names, as
earlier releases did, so that a file gives the same records as before. Only this module knows those names.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from runs.core.json.loose import as_dict
from runs.core.json.values import Json, JsonObject, plausible_number


class Parts(NamedTuple):
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cache_write_1h_tokens: int = 0  # The part of the writes that is kept for an hour, which costs more.

    @property
    def cached(self) -> int:
        return self.cache_read_tokens + self.cache_write_tokens

    def as_json(self) -> JsonObject:
        return {name: count for name, count in self._asdict().items() if count}


NO_PARTS = Parts()
SPAN_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.", "gen_ai.aggregated_usage.")
# Providers join the same few words in many ways. These say nothing of which part is meant.
_FILLER = re.compile(
    r"^(?:gen_ai|llm|ai)\.|tokens?|counts?|details?|input|output|prompt|completion|content|total|usage|aggregated"
    r"|original|priority|flex|[^a-z0-9]"
)
_READ, _WRITE, _REASONING, _HOUR, _MINUTES = range(5)
_PARTS = {
    **dict.fromkeys(("cacheread", "cachereads", "cached", "cachedread", "cachehit", "cache"), _READ),
    **dict.fromkeys(("cachewrite", "cachewrites", "cachedwrite", "cachecreation"), _WRITE),
    **dict.fromkeys(("reasoning", "thoughts", "thought", "thinking"), _REASONING),
    **dict.fromkeys(("cachewrite1h", "cachecreationephemeral1h", "ephemeral1h"), _HOUR),
    **dict.fromkeys(("cachewrite5m", "cachecreationephemeral5m", "ephemeral5m"), _MINUTES),
}
_HOLDERS = re.compile(r"(?:source|token)?_?(?:usage|tokens)(?:_?metadata)?|extra|metrics", re.IGNORECASE)
_REPLIES = ("result", "response", "output", "raw", "raw_response")  # A home-grown log may keep the provider's whole.
_NO_COUNTS = frozenset(("input_tokens", "output_tokens", "cost", "model", "content", "usage", "response_id", "span_id"))


def parts_of(data: JsonObject) -> Parts:
    """The parts that a record's data states: in its usage, else in a span's attributes or beside the usage."""
    usage = as_dict(data.get("usage"))
    if (parts := parts_in(usage)) != NO_PARTS or data.keys() <= _NO_COUNTS:
        return parts
    if "span" in data:
        attributes = as_dict(data.get("attributes"))
        return parts_in({key: attributes[key] for key in attributes if key.startswith(SPAN_PREFIXES)})
    holders = [data, *(data[key] for key in data if _is_holder(key[:80]))]
    holders += [
        reply.get("usage") or reply.get("usage_metadata") for key in _REPLIES if (reply := as_dict(data.get(key)))
    ]
    return next((parts for each in holders if (parts := parts_in(as_dict(each))) != NO_PARTS), NO_PARTS)


def reasoning_apart(data: JsonObject, counted: int) -> int:
    """The reasoning tokens of a record whose total shows that they are not in its output, as xAI's does. Else 0."""
    total = data["usage"].get("total_tokens")
    if total is None and type(attributes := data.get("attributes")) is dict:
        total = attributes.get("llm.token_count.total") or attributes.get("gen_ai.usage.total_tokens")
    lacking = total - counted if type(total) is int else 0
    return lacking if lacking > 0 and parts_of(data).reasoning_tokens == lacking else 0


def cached_apart(data: JsonObject, input_tokens: int) -> int:
    """The cached tokens of a record that has more of them than input, since its provider counts them apart. Else 0.

    Every append asks this, so a quick sum rules most records out.
    """
    most = 0
    for holder in (data["usage"], data.get("attributes", data)):
        if type(holder) is dict and len(holder) < 200:
            for key in _cache_keys(tuple(holder)):
                most += count if type(count := holder[key]) is int else 0
    return cached if most > input_tokens and (cached := parts_of(data).cached) > input_tokens else 0


@lru_cache(maxsize=128)
def _cache_keys(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(key for key in keys if _part_named(key[:80]) in (_READ, _WRITE))


def parts_in(counts: JsonObject) -> Parts:
    """The parts that an object of counts states. Of two names for one part, the larger count stands."""
    if counts.keys() <= _NO_COUNTS:
        return NO_PARTS
    found = [0] * 5
    for key, value in counts.items():
        if type(value) is dict:
            if "cach" in key or "etails" in key:
                for inner, count in value.items():
                    _note(found, f"{key}.{inner}", count)
        elif value:
            _note(found, key, value)
    return Parts(found[_READ], max(found[_WRITE], found[_HOUR] + found[_MINUTES]), found[_REASONING], found[_HOUR])


def _note(found: list[int], name: str, count: Json) -> None:
    if (part := _part_named(name[:80])) is not None:
        found[part] = max(found[part], int(plausible_number(_number(count)) or 0))


def _number(count: Json) -> Json:
    return int(count) if isinstance(count, str) and count.isdecimal() and len(count) < 13 else count


@lru_cache(maxsize=1024)
def _part_named(name: str) -> int | None:
    return _PARTS.get(_FILLER.sub("", name.lower()))


@lru_cache(maxsize=1024)
def _is_holder(key: str) -> bool:
    return key != "usage" and _HOLDERS.fullmatch(key) is not None
