"""A background job that halts runs on their estimated cost. An append knows only the costs that the log gives."""

import time
from datetime import timedelta

from django.db.models import Q, QuerySet

from accounts import clock
from accounts.models import Project
from approvals import policies
from approvals.core import rules, steering
from runs import log
from runs.core import times
from runs.core.fold import budget
from runs.core.fold.usage import COST_SCALE
from runs.core.json.values import loads
from runs.core.problems import Problem
from runs.models import Run, RunCost
from runs.store import costs
from runs.store.postgres import transactions

_ACTIVE = timedelta(hours=1)  # A run that has been silent for longer is checked again with its next record.
_HAS_LIMIT = Q(budget__regex=r'^\{"limits":\{[^}]*"cost"')
_SECONDS = 2.0  # For each project.
_LOCK_SECONDS = 0.5


def halt_on_estimates() -> None:
    active = Run.objects.filter(costs.HAS_USAGE, updated__gt=times.micros(clock.now() - _ACTIVE), via=None)
    active = active.exclude(status__in=("completed", "failed", "halted"))
    failures: list[Exception] = []
    for project in Project.objects.filter(pk__in=active.values("project")):
        limits, runs = policies.in_force(project).budget, active.filter(project=project)
        for run in _over(project, runs if "cost" in limits else runs.filter(_HAS_LIMIT), limits.get("cost")):
            try:
                halt_if_over(run)
            except Exception as failure:  # One damaged or locked run must not keep the others from halting.
                is_passing = isinstance(failure, Problem) and failure.status in (404, 410, 503)
                failures += [] if is_passing or transactions.was_locked(failure) else [failure]
    if failures:
        raise failures[0]


def _over(project: Project, runs: QuerySet[Run], policy_limit: float | None) -> list[Run]:
    book = costs.book_of(project.pk)
    costs.catch_up(runs, book, time.monotonic() + _SECONDS)
    priced = RunCost.objects.filter(run__in=runs, key=costs.key_of(book), priced_cost__gt=0)
    over = [
        pk
        for pk, meter, used in priced.values_list("run", "run__budget", "budget_used")
        if used / COST_SCALE > budget.tightest(loads(meter).get("limits"), {"cost": policy_limit}).get("cost", used)
    ]
    return list(runs.filter(pk__in=over[:500]).select_related("project")) if over else []


def halt_if_over(run: Run) -> None:
    """The rule runs under the run's lock, so of many servers one halts it."""
    estimate = costs.estimate(run)
    with transactions.waiting(at_most=_LOCK_SECONDS), log.writing(run.project, rules.SYSTEM, run.slug) as transaction:
        writer = transaction.open(run.slug, create=False)
        if halt := steering.over_estimate(writer.fold.folded, policies.in_force(run.project).budget, estimate):
            writer.add(halt)
