"""A background job: indexes the states of runs that have gone quiet, so that the first question finds them ready."""

import math
import time
from contextlib import suppress

from django.db.models import Exists, OuterRef

from accounts import clock
from runs.core import times
from runs.core.run_filters import QUIET_AFTER
from runs.core.state_search.question import DERIVED, PARTS
from runs.models import PROJECT_LOG, Run, StateIndex
from runs.store import state_index
from runs.store.projections import registry
from runs.store.state_index import MOST_CALLS_IN_MEMORY, Budget, OutOfTime, Part, Unreadable

SECONDS = 0.25  # Of work in one call.
REST = 60  # Seconds after a round, and after a call that met ingest, which so keeps over 99% of the time.
WINDOW = 2000  # Runs that one call looks over.
_BUSY_MICROS = 2_000_000
_CHUNK = 100
_NEWEST = 2**62

_before, _rests_until = _NEWEST, -math.inf


def sweep() -> None:
    """Each call goes on from the last, from the newest run to the oldest and round again."""
    global _before, _rests_until
    if time.monotonic() < _rests_until:
        return
    now = times.micros(clock.now())
    with suppress(OutOfTime):
        _before = _fill_window(_before, now)
    if not _before or Run.objects.filter(updated__gt=now - _BUSY_MICROS).exists():
        _before, _rests_until = _before or _NEWEST, time.monotonic() + REST


def _fill_window(before: int, now: int) -> int:
    """Returns the lowest id that it covered, or 0 at the end."""
    window = list(Run.objects.filter(pk__lt=before).order_by("-pk").values_list("pk", "project")[:WINDOW])
    lowest, budget = window[-1][0] if len(window) == WINDOW else 0, Budget(SECONDS)
    for project in sorted({project for _, project in window}):
        for name in PARTS:
            _fill(project, Part.of(project, name), range(lowest, before), budget, now)
    # On PostgreSQL, a reader may store a row while retention removes its run.
    in_window = StateIndex.objects.filter(run_id__gte=lowest, run_id__lt=before)
    state_index.discard(in_window.exclude(Exists(Run.objects.filter(pk=OuterRef("run_id")))))
    return lowest


def _fill(project: int, part: Part, ids: range, budget: Budget, now: int) -> None:
    stored = StateIndex.objects.filter(run=OuterRef("pk"), part=part.name, key=part.key, seq=OuterRef(part.seq_column))
    runs = Run.objects.filter(project=project, pk__gte=ids.start, pk__lt=ids.stop, updated__lt=now - QUIET_AFTER)
    runs = runs.filter(~Exists(stored), versions=registry.versions()).exclude(slug=PROJECT_LOG)
    if part.name == DERIVED:  # A longer run needs a stored fold, which is large. It waits for a question.
        runs = runs.filter(calls__lte=MOST_CALLS_IN_MEMORY)
    due = list(runs.order_by("-pk").values_list("pk", flat=True))
    for start in range(0, len(due), _CHUNK):
        indexes = state_index.load(part, due[start : start + _CHUNK], budget, now)
        try:
            for pk in sorted(indexes, reverse=True):
                with suppress(Unreadable):
                    indexes[pk].fill()
        finally:
            state_index.save(indexes.values())
