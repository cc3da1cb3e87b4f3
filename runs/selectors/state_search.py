"""Tries a question about state on runs, in order, for as long as a reader can wait."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Q
from django.db.models.expressions import RawSQL

from accounts.models import Project
from runs.core.state_search.looked import Looked
from runs.core.state_search.question import Question
from runs.models import Run
from runs.selectors import derived
from runs.store import database, state_index
from runs.store.state_index import Budget, OutOfTime, Part, RunIndex, Unreadable

SECONDS = 2.0
_CHUNK = 200


class _Tried(NamedTuple):
    passing: list[int]
    unreadable: list[int]
    untried: Sequence[int] = ()  # The rest, once the time was up or enough had passed.


def on_runs(project: Project, question: Question, run_ids: Sequence[int], now: int, most: int | None = None) -> Looked:
    """It stops once the time is up, or `most` have passed."""
    passing, unreadable, untried = _try(project, question, run_ids, now, most)
    slugs = Run.objects.filter(among(unreadable)).order_by("-pk").values_list("slug", flat=True)
    return Looked(tuple(passing), len(run_ids) - len(untried), len(untried), tuple(slugs) if unreadable else ())


def among(run_ids: Sequence[int]) -> Q:
    """Like `pk__in`, for more runs than a query may have parameters."""
    return Q(pk__in=RawSQL(database.among(run_ids)[1:-1], []) if run_ids else [])


def _try(project: Project, question: Question, run_ids: Sequence[int], now: int, most: int | None) -> _Tried:
    names = {place.part for place in (question.path, question.wrote) if place}
    parts = [Part.of(project.pk, name) for name in names]
    budget, tried = Budget(SECONDS), _Tried([], [])
    for start in range(0, len(run_ids), _CHUNK):
        if start and budget.is_spent:
            return tried._replace(untried=run_ids[start:])
        chunk = run_ids[start : start + _CHUNK]
        loaded = {part.name: state_index.load(part, chunk, budget, now) for part in parts}
        with derived.within(SECONDS):
            done = _on_chunk(question, chunk, loaded, tried, most)
        state_index.save(index for indexes in loaded.values() for index in indexes.values())
        if done < len(chunk):
            return tried._replace(untried=run_ids[start + done :])
    return tried


def _on_chunk(
    question: Question, run_ids: Sequence[int], loaded: dict[str, dict[int, RunIndex]], tried: _Tried, most: int | None
) -> int:
    """Add to `tried`, and return how many runs that took."""
    path, digest, wrote = question
    for done, pk in enumerate(run_ids):
        if len(tried.passing) == most:
            return done
        try:
            if (
                all(pk in indexes for indexes in loaded.values())  # Or retention has just removed it.
                and (not path or loaded[path.part][pk].holds(path.keys, digest))
                and (not wrote or loaded[wrote.part][pk].wrote(wrote.keys))
            ):
                tried.passing.append(pk)
        except Unreadable:
            tried.unreadable.append(pk)
        except OutOfTime:
            return done
    return len(run_ids)
