"""A background job: indexes the states of runs that have gone quiet, so that the first question finds them ready."""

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
WINDOW = 2000  # Runs that one call looks over.
_CHUNK = 100
_NEWEST = 2**62

_before = _NEWEST


def sweep() -> None:
    """Each call goes on from the last, from the newest run to the oldest and round again."""
    global _before
    window = list(Run.objects.filter(pk__lt=_before).order_by("-pk").values_list("pk", "project")[:WINDOW])
    lowest = window[-1][0] if len(window) == WINDOW else 0
    budget, now = Budget(SECONDS), times.micros(clock.now())
    with suppress(OutOfTime):
        for project in sorted({project for _, project in window}):
            for name in PARTS:
                _fill(project, Part.of(project, name), range(lowest, _before), budget, now)
        # On PostgreSQL, a reader may store a row while retention removes its run.
        in_window = StateIndex.objects.filter(run_id__gte=lowest, run_id__lt=_before)
        state_index.discard(in_window.exclude(Exists(Run.objects.filter(pk=OuterRef("run_id")))))
        _before = lowest or _NEWEST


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
