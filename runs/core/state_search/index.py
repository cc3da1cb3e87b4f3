"""The index of one run's state, or of its derived state: a few thousand bytes at most, whatever the state's size.

It lists digests of the final state's paths and values, and of the paths that were removed on the way. A state starts
empty, so the value at a path has changed exactly if the path exists at the end or was removed.
Each answer is sure, or None where the index cannot tell.
"""

import heapq
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from itertools import compress, count
from operator import ne

import msgspec

from runs.core.json import changes, pointers
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, JsonObject, dumps, fingerprint

# Raise this with any change to what `Index` holds. Runs are then indexed again.
VERSION = 1

FEWEST_PATHS, MOST_PATHS = 64, 512
MOST_REMEMBERED = 8  # Paths that had to be looked up in the real state.
FOUND = -1

_WIDTH = 8  # Bytes of a digest.
_ENTRY = 2 * _WIDTH + 1  # A path, its value, and one of the three marks below.
_WHOLE, _CUT, _ABSENT = b"wca"  # All of its members are listed; none is; nothing is there.
_REMOVED, _UNSURE = 1, 2  # It was removed; paths under it may have been, and are not listed.
_MOST_MEMBERS = 16  # Of a removed object, for them to be listed.
_SPARE = 16  # Room to say under which first keys removals are no longer listed.

Keys = tuple[str, ...]


class Index(msgspec.Struct, array_like=True, gc=False):
    final_seq: int = -1
    final: bytes = b""
    looked_up: bytes = b""  # More entries like those of `final`.
    removed_seq: int = 0
    removed: bytes = b""  # Each is a path and its flags.
    searched: dict[bytes, int] = {}  # For a path, the seq up to which it never existed, or FOUND.

    def set_final(self, state: Json, seq: int) -> None:
        self.final_seq, self.final, self.looked_up = seq, b"".join(_outline(state, _room(seq))), b""

    def look_up(self, state: Json, keys: Keys) -> None:
        entry = _entry(keys, pointers.descend(state, keys), _CUT)
        self.looked_up = (self.looked_up + entry)[-MOST_REMEMBERED * _ENTRY :]

    def holds(self, keys: Keys, digest: str | None) -> bool | None:
        """Whether the final state has the value with this `fingerprint` there, or with None, any value."""
        own, *outer = _lineage(keys)
        if entry := _find(self.final, own, _ENTRY) or _find(self.looked_up, own, _ENTRY):
            return entry[-1] != _ABSENT and (digest is None or digest.startswith(entry[_WIDTH:-1].hex()))
        nearest = next(entry for each in outer if (entry := _find(self.final, each, _ENTRY)))
        return False if nearest[-1] == _WHOLE else None

    def was_removed(self, keys: Keys) -> bool | None:
        """Up to `removed_seq`."""
        own, *outer = (_find(self.removed, each, _WIDTH + 1) or b"\0" for each in _lineage(keys))
        if own[-1] & _REMOVED:
            return True
        return None if any(entry[-1] & _UNSURE for entry in outer) else False

    def searched_to(self, keys: Keys) -> int:
        return self.searched.get(_lineage(keys)[0], 0)

    def note_search(self, keys: Keys, seq: int) -> None:
        self.searched = dict([*(self.searched | {_lineage(keys)[0]: seq}).items()][-MOST_REMEMBERED:])


class Removals:
    """Adds to an index what each further change removes."""

    def __init__(self, index: Index) -> None:
        self._index, packed = index, index.removed
        self._flags = {packed[at : at + _WIDTH]: packed[at + _WIDTH] for at in range(0, len(packed), _WIDTH + 1)}

    def apply(self, seq: int, change: JsonObject, before: Json, after: Json) -> None:
        self._index.removed_seq = seq
        for keys in dict.fromkeys(_through_objects(before, after, keys) for keys in changes.touched(change)):
            for path, value in _removed(keys, pointers.descend(before, keys), pointers.descend(after, keys)):
                self._note(path, value)

    def finish(self) -> None:
        self._index.removed = b"".join(path + bytes([flags]) for path, flags in self._flags.items())

    def _note(self, keys: Keys, value: Json) -> None:
        room = _room(self._index.removed_seq) // 2
        if not self._mark(keys, _REMOVED, room):
            if not self._mark(keys[:-1][:1], _UNSURE, room + _SPARE):
                self._mark((), _UNSURE, len(self._flags) + 1)
        elif isinstance(value, dict) and len(value) <= _MOST_MEMBERS:
            for key, member in value.items():
                self._note((*keys, key), member)
        elif _has_members(value):
            self._mark(keys, _UNSURE, room)

    def _mark(self, keys: Keys, flag: int, room: int) -> bool:
        path = _digest(keys)
        if fits := path in self._flags or len(self._flags) < room:
            self._flags[path] = self._flags.get(path, 0) | flag
        return fits


def _room(seq: int) -> int:
    """How many paths to list. It grows with the run, so that the index stays small beside the records."""
    return min(FEWEST_PATHS + seq // 4, MOST_PATHS)


def _digest(keys: Keys) -> bytes:
    return blake2b(dumps(keys), digest_size=_WIDTH).digest()


@lru_cache(maxsize=64)
def _lineage(keys: Keys) -> list[bytes]:
    """The digests of a path and of each that encloses it, ending with the root."""
    return [_digest(keys[:end]) for end in range(len(keys), -1, -1)]


def _find(entries: bytes, path: bytes, size: int) -> bytes:
    at = entries.find(path)
    while at > 0 and at % size:
        at = entries.find(path, at + 1)
    return entries[at : at + size] if at >= 0 else b""


def _entry(keys: Keys, value: Json, mark: int) -> bytes:
    if value is MISSING or not keys:  # No filter names the whole state.
        return _digest(keys) + bytes(_WIDTH) + bytes([_ABSENT if value is MISSING else mark])
    return _digest(keys) + bytes.fromhex(fingerprint(value))[:_WIDTH] + bytes([mark])


def _has_members(value: Json) -> bool:
    return isinstance(value, dict | list) and bool(value)


def _members(value: Json) -> JsonObject:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {}


def _outline(state: Json, room: int) -> Iterator[bytes]:
    """People ask about fields more than about items, so what is in no list comes first, then the shallow and small."""
    waiting: list[tuple[int, int, int, Keys, Json]] = [(0, 0, 0, (), state)]
    while waiting:
        lists, depth, _, keys, value = heapq.heappop(waiting)
        size = len(value) if _has_members(value) else 0
        yield _entry(keys, value, _WHOLE if size <= room else _CUT)
        if 0 < size <= room:
            room -= size
            for key, member in _members(value).items():
                rank = lists + isinstance(member, list), depth + 1, len(member) if _has_members(member) else 0
                heapq.heappush(waiting, (*rank, (*keys, key), member))


def _through_objects(before: Json, after: Json, keys: Sequence[str]) -> Keys:
    """As many of the keys as lead through objects. A write in a list may shift any item."""
    for depth, key in enumerate(keys):
        if not (isinstance(before, dict) and isinstance(after, dict)):
            return tuple(keys[:depth])
        before, after = before.get(key), after.get(key)
    return tuple(keys)


def _removed(keys: Keys, before: Json, after: Json) -> Iterator[tuple[Keys, Json]]:
    """The outermost paths that only `before` has, each with its value."""
    if after is MISSING:
        if before is not MISSING:
            yield keys, before
    elif isinstance(before, list) and isinstance(after, list):
        if before == after[: len(before)]:  # An append. This is quick, since it skips items that are one object.
            return
        for index in compress(count(), map(ne, before, after)):
            yield from _removed((*keys, str(index)), before[index], after[index])
        yield from (((*keys, str(index)), before[index]) for index in range(len(after), len(before)))
    elif _has_members(before) and before is not after and before != after:
        kept = _members(after)
        for key, member in _members(before).items():
            yield from _removed((*keys, key), member, kept.get(key, MISSING))
