"""The runs that some figures are of. They are picked once, so that all the figures and their links agree."""

from typing import NamedTuple

from django.db.models import QuerySet

from accounts.models import Project
from runs.core import run_filters, times
from runs.core.run_filters import Given, RunFilters
from runs.core.state_search.looked import Looked
from runs.models import Run
from runs.selectors import run_list
from runs.selectors.state_search import among

_LAST_TIME = times.micros("9999-12-31T23:59:59.999999Z")


class Selection(NamedTuple):
    ids: list[int]
    given: Given  # The filters with which the list shows exactly these runs. Their times are fixed.
    filters: RunFilters
    first: int  # When the oldest started, and the newest.
    last: int
    left_out: int  # Older runs that pass the filters too.

    @property
    def runs(self) -> QuerySet[Run]:
        return runs_with(self.ids)

    @property
    def looked(self) -> Looked | None:
        return self.filters.looked

    def query(self, more: Given | None = None) -> str:
        """The list's query for those of these runs that also pass `more`."""
        return run_filters.encode(run_filters.joined(self.given, more or {}))


def runs_with(ids: list[int]) -> QuerySet[Run]:
    return Run.objects.filter(among(ids))


def select(project: Project, given: Given, now: int, most: int | None = None) -> Selection:
    """The runs that pass the filters. With `most`, the period begins later if it holds more than about that many."""
    filters = run_list.look(project, run_filters.parse(given, now))
    runs = run_list.matching(project, filters).filter(run_list.named(filters.q))
    rows = runs.order_by("-first_time").values_list("pk", "first_time")
    found, since, left_out = list(rows[:most]), filters.since, 0
    if len(found) == most and (left_out := runs.filter(first_time__lt=found[-1][1]).count()):
        since = found[-1][1]
    if len(found) == most:  # A cut must not part runs that started at one time.
        edge = found[-1][1]
        found = [row for row in found if row[1] > edge] + list(rows.filter(first_time=edge))
    first, last = (found[-1][1], found[0][1]) if found else (now, now)
    until = max(now, last + 1) if filters.until is None else filters.until
    until = max(until, since) if since is not None else until
    fixed = period(since, until) | (
        {} if filters.active_since is None else {"active_since": [stamp(filters.active_since)]}
    )
    return Selection([pk for pk, _ in found], given | fixed, filters, first, last, left_out)


def stamp(moment: int) -> str:
    return times.from_nanoseconds(moment * 1000)


def period(since: int | None, until: int) -> Given:
    bounds = {"since": since, "until": until}
    return {name: [stamp(moment)] for name, moment in bounds.items() if moment is not None and moment <= _LAST_TIME}
