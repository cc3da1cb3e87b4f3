"""The overview's figures as bars, with lengths in hundredths of their plot."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta
from typing import NamedTuple, TypeVar

from runs.core.fold.lifecycle import STATUSES
from runs.core.periods import DAY, HOUR, MINUTE

T = TypeVar("T")

_MOST_COLUMNS = 48
_WIDTHS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY)
# The order in a column, from the axis up. Failures are at the axis, where they are easiest to compare.
STACKED = sorted(STATUSES, key=("failed", "halted", "paused", "waiting", "running", "completed").index)
_WAITS = {
    "< 10 s": 0,
    "< 1 min": MINUTE // 6,
    "< 5 min": MINUTE,
    "< 30 min": 5 * MINUTE,
    "< 4 h": 30 * MINUTE,
    "longer": 4 * HOUR,
}


class Segment(NamedTuple):
    label: str
    total: int
    top: float
    height: float


class Column(NamedTuple):
    start: int
    end: int
    segments: list[Segment]


class Columns(NamedTuple):
    columns: list[Column]
    width: int  # Of each, in microseconds.
    highest: int


def width_for(since: int, until: int) -> int:
    span = until - since
    return next((each for each in _WIDTHS if span <= each * _MOST_COLUMNS), (span // _MOST_COLUMNS // DAY + 1) * DAY)


def by_outcome(runs: Iterable[tuple[int, str, int]], since: int, until: int) -> Columns:
    """Columns on round times, cut to fit `since` and `until`. `runs` are counts by a column's number and a status."""
    width = width_for(since, until)
    counts: dict[int, Counter[str]] = {at: Counter() for at in range(since // width, (until - 1) // width + 1)}
    for number, status, count in runs:
        counts.get(since // width + number, Counter())[status] += count  # A late span may just have moved its run.
    highest = max(column.total() for column in counts.values())
    highest += highest % 2  # So that the middle line is a whole number too.
    columns = [
        Column(max(at * width, since), min((at + 1) * width, until), _stack(column, highest))
        for at, column in counts.items()
    ]
    return Columns(columns, width, highest)


def _stack(counts: Counter[str], highest: int) -> list[Segment]:
    segments, top = [], 100.0
    for status in filter(counts.get, STACKED):
        height = 100 * counts[status] / highest
        top -= height
        segments.append(Segment(status, counts[status], round(top, 2), round(height, 2)))
    return segments


def on_a_calendar(days: Mapping[str, T]) -> list[tuple[date, T | None]]:
    """Every day from the first of these to the last, or nothing if they lie too far apart to draw as columns."""
    if not days:
        return []
    first, last = date.fromisoformat(min(days)), date.fromisoformat(max(days))
    between = [first + timedelta(days=n) for n in range(min((last - first).days, _MOST_COLUMNS) + 1)]
    return [(day, days.get(day.isoformat())) for day in between] if between[-1] == last else []


def by_wait(waits: Sequence[int]) -> list[Segment]:
    edges = list(_WAITS.values())
    counts = Counter(bisect_right(edges, max(wait, 0)) - 1 for wait in waits)
    heights = [round(100 * counts[at] / max(counts.values(), default=1), 2) for at in range(len(edges))]
    return [Segment(label, counts[at], 100 - heights[at], heights[at]) for at, label in enumerate(_WAITS)]
