"""A window onto a run's timeline. Its cost depends on the size of the window, not of the run."""

from typing import NamedTuple

from runs.core.timeline.entries import EntryRow
from runs.core.timeline.filters import TimelineFilters
from runs.models import Finding, Run
from runs.selectors import pins
from runs.store import entries, facets, runs, search_query, timeline_query

ROWS = 110
MOST_MATCHES = 500
_MOST_CHILDREN = 20
_MOST_CHOICES = 100
_EVER = 2**62


class Window(NamedTuple):
    entries: list[EntryRow]
    endings: dict[int, EntryRow]  # By their own seq.
    has_earlier: bool
    has_later: bool
    children: list[Run]  # The child runs that began in the time that it covers.
    matches: int | None  # How many records the search found, up to MOST_MATCHES.


def window(run: Run, filters: TimelineFilters, near: EntryRow | None) -> Window:
    """The rows around `near`, or the last ones."""
    hits = None
    if filters.q:
        hits = [record.seq for record in search_query.find(run.project, filters.q, MOST_MATCHES, run=run)]
    pinned = None
    if filters.pin:
        pinned = pins.condition(run, filters.pin, run.last_seq if filters.pin_at is None else filters.pin_at)
    earlier, later = timeline_query.around(run, filters, hits, pinned, near, ROWS + 1)
    before = min(len(earlier), max(ROWS // 2, ROWS - len(later)))
    shown = earlier[:before][::-1] + later[: ROWS - before]
    has_earlier, has_later = len(earlier) > before, len(later) > ROWS - before
    endings = {} if filters.lists_writes else entries.at(run, (entry.end_seq for entry in shown))
    children = []
    if shown and not filters:
        since, until = shown[0].sort_time if has_earlier else -_EVER, shown[-1].sort_time if has_later else _EVER
        children = children_of(run, _MOST_CHILDREN, since, until)
    return Window(shown, endings, has_earlier, has_later, children, None if hits is None else len(hits))


def facets_of(run: Run) -> dict[str, list[str]]:
    """The choices for the filter menus, and the linked runs."""
    return facets.of_run(run, _MOST_CHOICES)


def with_findings(run: Run, seqs: list[int]) -> set[int]:
    """Those of these seqs that have a finding."""
    found = Finding.objects.filter(run=run, seq__range=(min(seqs, default=0), max(seqs, default=0)))
    return set(found.values_list("seq", flat=True)).intersection(seqs)


def missing_spans(run: Run, shown: list[EntryRow]) -> set[str]:
    """Those parents of these spans that have not arrived."""
    parents = {entry.parent for entry in shown if entry.is_span} - {entry.ref for entry in shown} - {None}
    return set(run.missing_spans.filter(span__in=parents).values_list("span", flat=True)) if parents else set()


def children_of(run: Run, most: int, since: int = -_EVER, until: int = _EVER) -> list[Run]:
    """The first child runs that began between two times."""
    return runs.children(run, since, until, most)
