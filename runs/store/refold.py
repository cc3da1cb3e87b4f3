"""Brings stored runs up to date: folds their records again, and rewrites the projections whose version has changed.

A refold is a series of short transactions, each under the run's lock. A `Refold` row holds its progress, so any
process can go on where another stopped or was killed. Nothing appends to the run or reads it until the last one.
"""

import math
import time
from contextvars import ContextVar
from copy import copy
from typing import NamedTuple

from django.db.models import Q, QuerySet

from accounts.models import Project
from runs.core import limits
from runs.core.problems import Problem
from runs.evidence.chains import Chain
from runs.models import Refold, Run, SavedFoldState
from runs.store import chains, fold_cache, hidden, record_lines, runs, wakeups
from runs.store.database import is_sqlite
from runs.store.inserts import InsertBuffer
from runs.store.projections import registry
from runs.store.projector import Projector

# How long a request helps with a refold before it answers 503. Commands and the background job set no limit.
time_limit: ContextVar[float] = ContextVar("time_limit", default=10)

_BATCH_RECORDS = 256
_BATCH_BYTES = 2 * limits.MIB
_WATCH_SECONDS = 1  # Many times what one batch takes.


class OutOfDate(NamedTuple):
    """How many of a project's runs are out of date."""

    waiting: int = 0
    damaged: int = 0  # These stay so: their chain is broken, and a refold would pass forged records off as sound.


def count_out_of_date(project: Project) -> OutOfDate:
    if not _is_any_out_of_date():
        return OutOfDate()
    found = _out_of_date().filter(project=project)
    damaged = found.filter(refold__is_damaged=True).count()
    return OutOfDate(found.count() - damaged, damaged)


def _out_of_date() -> QuerySet[Run]:
    return Run.objects.exclude(versions=registry.versions())


def _is_any_out_of_date() -> bool:
    """Two seeks in an index, where `<>` would read every run."""
    versions = registry.versions()
    return Run.objects.filter(Q(versions__lt=versions) | Q(versions__gt=versions)).exists()


def up_to_date(run: Run, deadline: float | None = None) -> Run:
    """The run, refolded first if it is out of date. One whose chain is broken is returned as it is."""
    deadline = deadline or time.monotonic() + time_limit.get()
    while run.versions != registry.versions():
        if registry.is_newer(run.versions):
            detail = f"A newer Foldline has updated the run {run.slug}. Upgrade this one, or run: foldline rebuild"
            raise Problem("catching_up", detail, status=503)
        if any(map(hidden.delete_some, hidden.holding(run.project, [run.slug]))):
            continue  # What a kill left behind before the upgrade.
        progress = Refold.objects.filter(run=run).first()
        if progress and progress.is_damaged:
            break
        if time.monotonic() > deadline:
            done = f"{progress.columns.get('last_seq', 0) if progress else 0:,} of {run.last_seq:,} records"
            detail = f"Foldline is catching up after an upgrade or a rebuild: the run {run.slug} is at {done}."
            raise Problem("catching_up", f"{detail} Try again shortly.", status=503)
        run = _advance(run) if progress and _is_under_way(run) else _begin(run)
    return run


def catch_up(project: Project | None = None) -> None:
    """Refold the runs of a project, or of all, that are out of date. A run that fails does not keep the others back."""
    if not _is_any_out_of_date():
        return
    waiting = _out_of_date().exclude(refold__is_damaged=True).select_related("project").order_by("pk")
    waiting = waiting.filter(project=project) if project else waiting
    deadline, after, failures = time.monotonic() + time_limit.get(), 0, []
    while run := waiting.filter(pk__gt=after).first():
        try:
            up_to_date(run, deadline)
        except Exception as failure:
            if time.monotonic() > deadline:
                raise
            if Run.objects.filter(pk=run.pk).exists():
                failures.append(failure)
        after = run.pk
    if failures:
        raise failures[0]


def catch_up_in_background() -> None:
    """On SQLite, it leaves the work to whoever is at it: if two took turns, other writes would wait for both."""
    time_limit.set(math.inf)
    if not (is_sqlite() and _is_moving()):
        catch_up()


def _is_moving() -> bool:
    progress = Refold.objects.filter(is_damaged=False).order_by("pk").values_list("pk", "columns")
    if not (before := list(progress.all())):
        return False
    time.sleep(_WATCH_SECONDS)
    return list(progress.all()) != before


def rebuild(run: Run) -> None:
    """Refold every projection of a run, whatever its versions. Raises a Problem if its chain is broken."""
    chains.require_intact(run)
    with hidden.transaction_once_free(run.project, [run.slug]):
        run = _locked(run)
        _restart(run, registry.versions(registry.PROJECTIONS))
    up_to_date(run)


def _is_under_way(run: Run) -> bool:
    return run.versions == registry.versions(registry.out_of_date(run.versions))


def _locked(run: Run) -> Run:
    for locked in runs.load(run.project, [run.slug], lock=True):
        return locked
    raise runs.no_such_run(run.project, run.slug)


def _begin(run: Run) -> Run:
    """Check the chain, with no lock held. Then start the refold, unless another process has been quicker."""
    try:
        chains.require_intact(run)
        is_damaged = False
    except Problem:
        is_damaged = True
    with hidden.transaction_once_free(run.project, [run.slug]):
        locked = _locked(run)
        if locked.versions == run.versions and is_damaged:
            Refold(run=locked, is_damaged=True).save()
        elif locked.versions == run.versions:
            _restart(locked, registry.versions(registry.out_of_date(run.versions)))
    return locked


def _restart(run: Run, versions: str) -> None:
    run.versions = versions
    run.save(update_fields=["versions"])
    SavedFoldState.objects.filter(run=run).delete()
    if versions != registry.versions():
        reset = ["last_seq", "head", *(name for each in registry.out_of_date(versions) for name in each.RUN_COLUMNS)]
        Refold(run=run, columns={name: getattr(Run(), name) for name in reset}).save()


def _advance(run: Run) -> Run:
    """Do one transaction of a refold."""
    with hidden.transaction_once_free(run.project, [run.slug]):
        run = _locked(run)
        progress = Refold.objects.filter(run=run, is_damaged=False).first()
        if progress and _is_under_way(run):
            # The run as far as it has been refolded. Lists go on showing the stored row until the end.
            draft = copy(run)
            vars(draft).update(progress.columns)
            if _refold_batch(draft, run):
                progress.delete()
                run, draft.versions = draft, registry.versions()
                run.save()
                wakeups.announce(run, {wakeups.APPROVALS} if run.status in ("waiting", "paused") else set())
            else:
                progress.columns = {name: getattr(draft, name) for name in progress.columns}
                progress.save()
    return run


def _refold_batch(draft: Run, run: Run) -> bool:
    """Apply the next records to `draft`. Return whether the refold is complete."""
    chain, batch, size = Chain(run.project.name, run.slug), [], 0
    chain.seq, chain.hash = draft.last_seq, draft.head
    for line in record_lines.after(run, draft.last_seq, draft.last_seq + _BATCH_RECORDS):
        batch.append((chain.follow(line), line.encode()))
        if (size := size + len(line)) > _BATCH_BYTES:
            break
    is_last = not batch or chain.seq == run.last_seq
    if is_last:
        chain.end(chains.head_of(run))

    inserts = InsertBuffer()
    with inserts.open():
        projector = Projector(draft, fold_cache.check_out(draft), inserts, registry.out_of_date(run.versions))
        for projection in projector.projections:
            projection.clear(draft.last_seq, None if is_last else chain.seq)
        for record, encoded in batch:
            projector.apply(record, encoded)
        cached = projector.finish()
        fold_cache.save_if_due(draft, cached)
        is_complete = is_last and all(projection.publish() for projection in projector.projections)
    fold_cache.check_in(draft, cached)  # Even after a rollback it is the fold of records that are stored.
    return is_complete
