"""Finds the lines that two long texts share, at a bounded cost.

difflib is quadratic, and gives up on lines that repeat. Myers's method costs little for few changes, however long or
repetitive the text. Where there are many, the lines that occur once on each side split the text into smaller parts.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

_MOST_CHANGES = 200  # In one search. Its cost grows with their square.
_MOST_STEPS = 1_000_000  # For all searches together.
_MOST_LINES_TO_SPLIT = 60_000


class Shared(NamedTuple):
    """Some lines in a row that both texts have."""

    old: int
    new: int
    length: int


_Trail: TypeAlias = "tuple[Shared, _Trail] | None"


def shared_lines(old: Sequence[str], new: Sequence[str]) -> Iterator[Shared]:
    """The shared lines, in order. Past the limits some are missed, and so count as changed."""
    if set(old).isdisjoint(new):
        return
    search = _Search(old, new)
    if (found := search.between(0, len(old), 0, len(new))) is not None:
        yield from found
        return
    search.steps = 0
    old_at = new_at = 0
    for old_end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        if old_at < old_end and new_at < new_end:
            yield from search.between(old_at, old_end, new_at, new_end) or ()
        if old_end < len(old):
            yield Shared(old_end, new_end, 1)
        old_at, new_at = old_end + 1, new_end + 1


class _Search:
    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        self.old, self.new, self.steps = old, new, 0

    def between(self, old_start: int, old_end: int, new_start: int, new_end: int) -> list[Shared] | None:
        """The most lines that two ranges share, or None if too many differ."""
        old, new = self.old, self.new
        # For each offset of the new text against the old, how far into the old the changes so far can get.
        reached: dict[int, tuple[int, _Trail]] = {new_start - old_start: (old_start, None)}
        for _ in range(_MOST_CHANGES + 1):
            following: dict[int, tuple[int, _Trail]] = {}
            for offset, (start, trail) in reached.items():
                at, end = start, min(old_end, new_end - offset)
                while at < end and old[at] == new[at + offset]:
                    at += 1
                if at > start:
                    trail = Shared(start, start + offset, at - start), trail
                if (at, at + offset) == (old_end, new_end):
                    return _in_order(trail)
                self.steps += 10 + at - start
                if self.steps > _MOST_STEPS:
                    return None
                for moved, further in ((offset - 1, at + 1), (offset + 1, at)):  # A line is removed, or one is added.
                    if further <= old_end and further + moved <= new_end and further > following.get(moved, (-1,))[0]:
                        following[moved] = further, trail
            reached = following
        return None


def _in_order(trail: _Trail) -> list[Shared]:
    found = []
    while trail:
        shared, trail = trail
        found.append(shared)
    return found[::-1]


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The places of the most lines that occur once in each text and come in the same order in both."""
    if len(old) + len(new) > _MOST_LINES_TO_SPLIT:
        return []
    in_old, in_new = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    lowest: list[int] = []  # For each length, the lowest place in `new` at which such a series ends.
    trails: list[_Trail] = [None]
    for at, line in enumerate(old):
        if (place := places.get(line)) is not None:
            length = bisect_left(lowest, place)
            lowest[length : length + 1] = [place]
            trails[length + 1 : length + 2] = [(Shared(at, place, 1), trails[length])]
    return [(shared.old, shared.new) for shared in _in_order(trails[-1])]
