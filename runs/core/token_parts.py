"""The parts of a call's tokens that have prices of their own: cache reads, cache writes and reasoning.

They are parts of `input_tokens` and `output_tokens`, never additions. Records that an earlier release stored, and
events that pass a provider's usage on as it is, hold them under the provider's names, so those are read too.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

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
_PLAIN = frozenset(("input_tokens", "output_tokens", "cost"))
_SPAN_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.", "gen_ai.aggregated_usage.")
# Providers join the same few words in many ways. These say nothing of which part is meant.
_FILLER = re.compile(
    r"tokens?|counts?|details?|input|output|prompt|completion|candidates|content|total|usage|[^a-z0-9]"
)
_PARTS = {
    **dict.fromkeys(("cacheread", "cachereads", "cached", "cachedread", "cachehit", "cache"), 0),
    **dict.fromkeys(("cachewrite", "cachewrites", "cachedwrite", "cachecreation", "cachecreated"), 1),
    **dict.fromkeys(("reasoning", "thoughts", "thought", "thinking"), 2),
    **dict.fromkeys(("cachewrite1h", "cachecreationephemeral1h", "ephemeral1h"), 3),
}


def parts_in(usage: Mapping[str, Json]) -> Parts:
    """The parts that an object of counts states. Where it states one under two names, ours stands, else the larger."""
    if usage.keys() <= _PLAIN:
        return NO_PARTS
    found = [0, 0, 0, 0]
    for key, value in usage.items():
        for inner, count in value.items() if isinstance(value, dict) else (("", value),):
            if count and (part := _part_named(key[:80], inner[:80])) is not None:
                found[part] = max(found[part], int(plausible_number(count) or 0))
    found[1] = max(found[1], found[3])
    ours = (plausible_number(usage.get(name)) for name in Parts._fields)
    return Parts(*(other if own is None else int(own) for own, other in zip(ours, found, strict=True)))


@lru_cache(maxsize=1024)
def _part_named(key: str, inner: str) -> int | None:
    return _PARTS.get(_FILLER.sub("", f"{key}.{inner}".lower()))


def parts_in_attributes(attributes: Mapping[str, Json]) -> Parts:
    counts = {key: value for key, value in attributes.items() if key.startswith(_SPAN_PREFIXES)}
    return parts_in({re.sub(r"^\w+\.", "", key): value for key, value in counts.items()})


def parts_of(data: JsonObject) -> Parts:
    """The parts that a record's data states."""
    usage, attributes = data.get("usage"), data.get("attributes")
    parts = parts_in(usage) if isinstance(usage, dict) else NO_PARTS
    return parts_in_attributes(attributes) if parts == NO_PARTS and isinstance(attributes, dict) else parts
