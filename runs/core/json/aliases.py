"""Reads an object in which a field may go by several names, and a number may be text."""

import re
from functools import lru_cache
from types import UnionType

from runs.core.json.values import Json, JsonObject, plausible_number

_EMPTY: tuple[Json, ...] = (None, "", [], {})
_NUMBER = re.compile(r"-?[0-9]{1,15}(?:\.[0-9]{1,20})?")
_SEPARATORS = str.maketrans("", "", "_- ")


@lru_cache(maxsize=4096)
def normalise_key(key: str) -> str:
    """Drop case and separators, so that `runId`, `RUN_ID` and `Run Id` are equal."""
    return key.lower().translate(_SEPARATORS)


class Aliases:
    """The names that each field goes by, the likeliest first. They match in any letter case."""

    def __init__(self, **names: str) -> None:
        self.names = {field: tuple(map(normalise_key, listed.split())) for field, listed in names.items()}
        self._keys_among = lru_cache(maxsize=512)(self._match)  # A log's records have few sets of keys.

    def of(self, record: JsonObject) -> "Found":
        return Found(record, self._keys_among(tuple(record)))

    def _match(self, keys: tuple[str, ...]) -> dict[str, list[str]]:
        own = {normalise_key(key): key for key in reversed(keys)}
        return {field: [own[name] for name in names if name in own] for field, names in self.names.items()}


class Found:
    """One record, read by its fields."""

    __slots__ = ("keys", "record", "taken")

    def __init__(self, record: JsonObject, keys: dict[str, list[str]]) -> None:
        self.record, self.keys, self.taken = record, keys, list[str]()

    def key(self, field: str, kind: type | UnionType = object) -> str | None:
        """The first of the field's keys that holds a value of this kind."""
        for key in self.keys[field]:
            if (value := self.record[key]) is not None and isinstance(value, kind):
                return key
        return None

    def get(self, field: str, kind: type | UnionType = object) -> Json:
        return None if (key := self.key(field, kind)) is None else self.record[key]

    def take(self, field: str, kind: type | UnionType = object) -> Json:
        """As `get`, and leave the key out of `rest`."""
        if (key := self.key(field, kind)) is None:
            return None
        self.taken.append(key)
        return self.record[key]

    def rest(self, *used: str) -> JsonObject:
        return rest(self.record, *self.taken, *used)


def rest(record: JsonObject, *used: str) -> JsonObject:
    """The members of a record that are not `used` and not empty."""
    left = record.copy()
    for key in used:
        left.pop(key, None)
    return {key: value for key, value in left.items() if value or value not in _EMPTY}


def number(value: Json) -> Json:
    """Parse a number that was saved as text. Anything else is returned as it is."""
    if isinstance(value, str) and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    return value


def count(value: Json) -> float | None:
    """A number of tokens, also where a log has it as text."""
    return plausible_number(number(value))
