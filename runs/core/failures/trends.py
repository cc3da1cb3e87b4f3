"""Says whether a failure is commoner in later runs than in earlier ones, as far as the counts can tell."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import pairwise
from math import exp, lgamma
from typing import NamedTuple

COLUMNS = 14
_FEWEST = 6  # Fewer runs could all fall in one half by chance.
_BY_CHANCE = 0.025  # On each side.


class Period(NamedTuple):
    """When the runs that were looked at started. Those from `middle` on are the later half."""

    start: int = 0
    middle: int = 0
    end: int = 0
    earlier: int = 0
    later: int = 0

    @property
    def edges(self) -> list[int]:
        """The bounds of the plot's columns, in whole seconds."""
        first = self.start // 10**6
        width = (self.end // 10**6 - first) // COLUMNS + 1
        return [(first + width * at) * 10**6 for at in range(COLUMNS + 1)]


def period_of(starts: Iterable[int]) -> Period:
    if not (ordered := sorted(starts)):
        return Period()
    middle = ordered[len(ordered) // 2]
    earlier = bisect_left(ordered, middle)
    return Period(ordered[0], middle, ordered[-1], earlier, len(ordered) - earlier)


class Trend(NamedTuple):
    word: str
    earlier: int  # How many runs of each half have the failure.
    later: int
    columns: list[int]  # The same for each column of the plot.


def trend_of(starts: Sequence[int], period: Period) -> Trend:
    """`starts` has, in order, when each run with the failure started."""
    earlier = bisect_left(starts, period.middle)
    later = len(starts) - earlier
    places = [bisect_left(starts, edge) for edge in period.edges]
    columns = [end - start for start, end in pairwise(places)]
    if len(starts) < _FEWEST or not (earlier <= period.earlier > 0 and later <= period.later > 0):
        word = "too few to tell"
    elif _chance_of_as_many(later, earlier, period.later, period.earlier) < _BY_CHANCE:
        word = "rising"
    elif _chance_of_as_many(earlier, later, period.earlier, period.later) < _BY_CHANCE:
        word = "falling"
    else:
        word = "no clear change"
    return Trend(word, earlier, later, columns)


def _chance_of_as_many(hit: int, others_hit: int, runs: int, others: int) -> float:
    """Fisher's exact test, on one side."""
    total = hit + others_hit
    ways = _log_choose(runs + others, total)
    return sum(
        exp(_log_choose(runs, count) + _log_choose(others, total - count) - ways)
        for count in range(hit, min(total, runs) + 1)
    )


def _log_choose(of: int, count: int) -> float:
    return lgamma(of + 1) - lgamma(count + 1) - lgamma(of - count + 1)
