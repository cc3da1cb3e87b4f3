"""Hashes of a call's arguments, so that the fold can compare two reports of a call without keeping either.

An approval is compared exactly. A span is compared by its leaves, since instrumentations turn numbers into text and
leave out defaults, names or everything.
"""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from zlib import crc32

import msgspec

from runs.core.json.values import Json, JsonObject, fingerprint

_MOST_LEAVES = 256
_DECIMAL = re.compile(r"-?\d{1,30}\.\d{1,30}", re.ASCII)


class Arguments(msgspec.Struct, array_like=True, gc=False):
    signature: str  # Of the tool and the exact arguments.
    leaves: frozenset[int] | None  # Each has a value's hash above its path's. None if there are too many.
    is_named: bool = True

    @property
    def is_unknown(self) -> bool:
        return self.leaves is not None and not self.leaves

    def within(self, other: "Arguments", *, by_value: bool = False) -> bool:
        """Whether `other` has all of these, and perhaps more, such as a function's defaults."""
        if self.signature == other.signature or self.is_unknown:
            return True
        if self.leaves is None or other.leaves is None:
            return False
        if self.is_named and not by_value:
            return self.leaves <= other.leaves
        return {leaf >> 32 for leaf in self.leaves} <= {leaf >> 32 for leaf in other.leaves}

    def agrees_with(self, other: "Arguments") -> bool:
        """Whether these are the other's, as far as they are known."""
        return self.within(other) and (self.is_unknown or not self.is_named or other.within(self))

    def values_key(self) -> str:
        return self.signature if self.leaves is None else str(sum(leaf >> 32 for leaf in self.leaves))


def arguments_of(data: JsonObject) -> Arguments:
    args = data.get("args")
    signature = fingerprint([data.get("tool"), {} if args is None else args])[:32]
    if isinstance(args, str) and args[:1] in ("{", "["):  # JSON that was cut short, or a Python repr.
        args = None
    leaves = list(islice(_leaves(args, 0), _MOST_LEAVES + 1))
    return Arguments(signature, frozenset(leaves) if len(leaves) <= _MOST_LEAVES else None, isinstance(args, dict))


def _leaves(value: Json, path: int) -> Iterator[int]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, crc32(f"/{key}".encode(), path))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, crc32(b"/%d" % index, path))
    elif value is not None:
        text = value if isinstance(value, str) else str(value).lower()
        if _DECIMAL.fullmatch(text):
            text = f"{Decimal(text):f}".rstrip("0").rstrip(".")
        yield crc32(text.encode()) << 32 | path
