"""Aligns the items of two lists, so that an insert is one change and not a shift of every item."""

import operator
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress, count, zip_longest
from typing import TypeAlias

from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, canonical, same

# The work grows with the number of equal pairs. Past this, items are paired by position.
_MOST_EQUAL_PAIRS = 200_000
_NAMING_KEYS = ("id", "key", "name", "sku", "path")
_Link: TypeAlias = "tuple[int, int, _Link] | None"


def differing(before: list[Json], after: list[Json]) -> Iterator[tuple[int, Json, Json]]:
    """Yield `(index, old, new)` in patch order, with MISSING on one side of an insert or a removal."""
    index, before, after = _middles(before, after)
    for old, new in _pairs(before, after, (canonical, _name_of)):
        if not same(old, new):
            yield index, old, new
        index += new is not MISSING


class Pairing:
    """Which item of one list is which of another: as `differing` pairs them, and also where items changed places."""

    def __init__(self, before: list[Json], after: list[Json], *, only_sure: bool = False) -> None:
        """With `only_sure`, items that are neither equal nor of one name are never paired."""
        self._start, self._before, self._after = _middles(before, after)
        self._only_sure = only_sure

    def partner(self, index: int, backwards: bool) -> int | None:
        """The index that an item has in the other list. `index` is into the later list if `backwards`."""
        near, far = (self._after, self._before) if backwards else (self._before, self._after)
        inner = index - self._start
        if inner < 0:
            return index
        if inner >= len(near):
            return index + len(far) - len(near)
        found = self._origins if backwards else {old: new for new, old in self._origins.items()}
        return self._start + found[inner] if inner in found else None

    @cached_property
    def _origins(self) -> dict[int, int]:
        old_indexes, new_indexes = count(), count()
        sure: dict[int, int] = {}
        loose: list[tuple[int, int, Json, Json]] = []
        for old, new in _pairs(self._before, self._after, (canonical, _name_of)):
            i, j = -1 if old is MISSING else next(old_indexes), -1 if new is MISSING else next(new_indexes)
            if same(old, new):
                sure[j] = i
            else:
                loose.append((i, j, old, new))
        moved = _moved([(old, new) for _, _, old, new in loose])
        sure |= {loose[target][1]: loose[source][0] for target, source in moved.items()}
        taken = set(sure.values())
        by_position = {j: i for i, j, _, _ in loose if min(i, j) >= 0 and i not in taken}
        return sure if self._only_sure else by_position | sure


def has_moves(differences: list[tuple[Json, Json]]) -> bool:
    """Whether any of the old and new items that `differing` gave is one item that changed places."""
    return len(differences) > 1 and any(target != source for target, source in _moved(differences).items())


def _moved(differences: list[tuple[Json, Json]]) -> dict[int, int]:
    """For each new item that equals an old one or has its name, their positions in `differences`."""
    olds = {at: old for at, (old, _) in enumerate(differences) if old is not MISSING}
    news = {at: new for at, (_, new) in enumerate(differences) if new is not MISSING}
    if not (olds and news):
        return {}
    named = {at: at for at in news if at in olds and (name := _own_name(news[at])) and name == _own_name(olds[at])}
    found = _match(olds, news, canonical, {})
    if len(found) < len(news):  # Short of a plain reordering, equal numbers or flags are most likely chance.
        found = {
            at: source for at, source in found.items() if at not in olds or isinstance(news[at], dict | list | str)
        }
    taken = set(found.values())
    return _match(olds, news, _own_name, {at: at for at in named if at not in taken} | found)


def _match(
    olds: dict[int, Json], news: dict[int, Json], mark: Callable[[Json], bytes], found: dict[int, int]
) -> dict[int, int]:
    """Add to `found` the pairs, of items that it lacks, that have one mark."""
    taken, places = set(found.values()), defaultdict[bytes, deque[int]](deque)
    for at, old in olds.items():
        if at not in taken:
            places[mark(old)].append(at)
    for at, new in news.items():
        if at not in found and (key := mark(new)) and places[key]:
            found[at] = places[key].popleft()
    return found


def _middles(before: list[Json], after: list[Json]) -> tuple[int, list[Json], list[Json]]:
    """The length of the start that both lists share, and each without that start and their shared end."""
    start = _shared_start(before, after)
    before, after = before[start:], after[start:]
    if tail := _shared_start(before[::-1], after[::-1]):
        before, after = before[:-tail], after[:-tail]
    return start, before, after


def _shared_start(before: list[Json], after: list[Json]) -> int:
    # Items that two states share are the same objects, and are passed over at C speed.
    for index in compress(count(), map(operator.is_not, before, after)):
        if not same(before[index], after[index]):
            return index
    return min(len(before), len(after))


def _pairs(
    before: list[Json], after: list[Json], marks: Sequence[Callable[[Json], bytes]]
) -> Iterator[tuple[Json, Json]]:
    """Match equal items, then among the rest those that carry one name, then by position."""
    if marks and before and after and len(before) + len(after) > 2:
        places: defaultdict[bytes, list[int]] = defaultdict(list)
        for place, item in enumerate(after):
            places[marks[0](item)].append(place)
        candidates = [places[mark] for mark in map(marks[0], before)]
        if sum(map(len, candidates)) <= _MOST_EQUAL_PAIRS + len(before):
            start = new_start = 0
            for end, new_end in _longest_chain(candidates):
                yield from _pairs(before[start:end], after[new_start:new_end], marks[1:])
                yield before[end], after[new_end]
                start, new_start = end + 1, new_end + 1
            yield from _pairs(before[start:], after[new_start:], marks[1:])
            return
    yield from zip_longest(before, after, fillvalue=MISSING)


def _longest_chain(candidates: list[list[int]]) -> list[tuple[int, int]]:
    """The most pairs of an index and one of its candidates in which both ascend, by Hunt and Szymanski's method.

    difflib is quadratic where changes are spread all through a list, and this runs while the run is locked.
    """
    lowest: list[int] = []  # For each length, the lowest index at which such a chain ends.
    links: list[_Link] = [None]  # That chain, for each length.
    for index, places in enumerate(candidates):
        for place in reversed(places):
            length = bisect_left(lowest, place)
            if length == len(lowest) or place < lowest[length]:
                lowest[length : length + 1] = [place]
                links[length + 1 : length + 2] = [(index, place, links[length])]
    chain, link = [], links[-1]
    while link:
        index, place, link = link
        chain.append((index, place))
    return chain[::-1]


def _name_of(item: Json) -> bytes:
    return _own_name(item) or type(item).__name__.encode()


def _own_name(item: Json) -> bytes:
    if isinstance(item, dict):
        for key in _NAMING_KEYS:
            if key in item:
                return canonical([key, item[key]])
    return b""
