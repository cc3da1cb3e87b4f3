"""The SQL for a page of the timeline. It reads along the index, so its cost does not grow with the run."""

from collections.abc import Iterator

from runs.core.events.types import FAMILIES, REPORTED, TYPES
from runs.core.text import label
from runs.core.timeline.entries import EntryRow
from runs.core.timeline.filters import TimelineFilters
from runs.models import Run
from runs.store import entries
from runs.store.blame_query import Condition
from runs.store.cursors import planner_hint
from runs.store.database import among

# A result shares its call's row. A rejection ends a call too, but has a row of its own: see `EntryRow.row_seq`.
_HAS_ROW = "duplicate_of IS NULL AND (begin_seq IS NULL OR type LIKE '%%approval.%%')"
_CHANGE_FAILED = "paths IS NULL AND summary IS NOT NULL"


def around(
    run: Run,
    filters: TimelineFilters,
    hits: list[int] | None,
    pinned: Condition | None,
    near: EntryRow | None,
    most: int,
) -> tuple[list[EntryRow], list[EntryRow]]:
    """Up to `most` rows before `near` or the run's end, and as many from `near` on. Each list starts nearest."""
    wanted = list(_conditions(run, filters, hits, pinned))
    with planner_hint("sort"):
        if near is None:
            return _rows(run, wanted, "DESC", most), []
        # A row comparison seeks straight to its place in the index, even where a whole batch shares one time.
        before, after = ((f"(sort_time, seq) {sign} (%s, %s)", [near.sort_time, near.seq]) for sign in ("<", ">="))
        return _rows(run, [*wanted, before], "DESC", most), _rows(run, [*wanted, after], "ASC", most)


def _rows(run: Run, wanted: list[Condition], direction: str, most: int) -> list[EntryRow]:
    condition = " AND ".join(f"({sql})" for sql, _ in wanted)
    parameters = (each for _, given in wanted for each in given)
    return entries.where(run, f"{condition} ORDER BY sort_time {direction}, seq {direction} LIMIT {most}", *parameters)


def _conditions(
    run: Run, filters: TimelineFilters, hits: list[int] | None, pinned: Condition | None
) -> Iterator[Condition]:
    """The conditions for these filters. The narrowest come first, since SQLite tries them in order."""
    if filters.errors:
        yield f"outcome IN ('failed', 'rejected') OR {_CHANGE_FAILED}", ()
    if filters.actor:
        yield "actor = %s", [label(filters.actor)]
    if filters.tool:
        yield f"name = %s AND ({_of_filter('tool')} OR {_of_filter('approval')})", [label(filters.tool)]
    if filters.kind:
        yield _of_filter(filters.kind) + " OR message IS NOT NULL" * (filters.kind == "message"), ()
    if filters.lists_writes:
        yield pinned or ("paths IS NOT NULL", ())
        if hits is not None:
            yield f"seq IN {among(hits)}", ()
    elif hits is not None:
        yield f"seq IN {among({entry.row_seq for entry in entries.at(run, hits).values()})}", ()
    else:
        yield f"{_HAS_ROW} OR {_CHANGE_FAILED}" if filters.errors else _HAS_ROW, ()


def _of_filter(name: str) -> str:
    """SQL for the types that one choice of the type menu shows."""
    types = ", ".join(f"'{each.name}'" for each in TYPES.values() if each.filter == name)
    prefixes = [start + each.name for each in FAMILIES if each.filter == name for start in ("", REPORTED)]
    return " OR ".join([f"type IN ({types})", *(f"type LIKE '{prefix}%%'" for prefix in prefixes)])
