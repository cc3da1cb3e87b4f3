"""Which items of two lists correspond, so that an insert is one change and not a shift of all."""

import operator
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import compress, count, zip_longest

from runs.core.pointers import MISSING
from runs.core.values import Json, canonical, same

# difflib's work grows with the number of equal pairs. Past this, items are paired by position.
_MOST_EQUAL_PAIRS = 200_000
_NAMING_KEYS = ("id", "key", "name", "sku", "path")


def differing(before: list[Json], after: list[Json]) -> Iterator[tuple[int, Json, Json]]:
    """Yield `(index, old, new)` in patch order, with MISSING on one side of an insert or a removal."""
    index = _shared_start(before, after)
    before, after = before[index:], after[index:]
    if tail := _shared_start(before[::-1], after[::-1]):
        before, after = before[:-tail], after[:-tail]
    for old, new in _pairs(before, after, (canonical, _name_of)):
        if not same(old, new):
            yield index, old, new
        index += new is not MISSING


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
        left, right = list(map(marks[0], before)), list(map(marks[0], after))
        counts = Counter(right)
        if sum(counts[mark] for mark in left) <= _MOST_EQUAL_PAIRS + len(left):
            for tag, start, end, new_start, new_end in SequenceMatcher(None, left, right, False).get_opcodes():
                yield from _pairs(before[start:end], after[new_start:new_end], () if tag == "equal" else marks[1:])
            return
    yield from zip_longest(before, after, fillvalue=MISSING)


def _name_of(item: Json) -> bytes:
    if isinstance(item, dict):
        for key in _NAMING_KEYS:
            if key in item:
                return canonical([key, item[key]])
    return type(item).__name__.encode()
