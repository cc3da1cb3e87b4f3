"""Removes whole finished runs once they are old, and leaves a tombstone for each."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet

from accounts import clock
from accounts.models import Project
from runs import log, project_log
from runs.audit import exports
from runs.core import times
from runs.core.problems import Problem
from runs.models import PROJECT_LOG, ProjectSettings, Run, Tombstone, Trace
from runs.store import chains, costs, derived_fold, hidden, refold, wakeups
from runs.upkeep import atomic_files

MOST_DAYS = 36_500

logger = logging.getLogger("foldline")


class Outcome(NamedTuple):
    run: Run
    archive: Path | None = None
    is_removed: bool = False
    failure: str = ""  # Empty too for a run that was written to, or removed by another server, meanwhile.


def due(project: Project, days: int) -> QuerySet[Run]:
    """The finished runs that are older than `days`. A paused, halted or waiting run may go on, so it always stays."""
    cutoff = times.micros(clock.now() - timedelta(days=days))
    finished = Run.objects.filter(project=project, status__in=("completed", "failed"), updated__lt=cutoff)
    return finished.exclude(slug=PROJECT_LOG).select_related("project").order_by("pk")


def each_due(project: Project, days: int) -> Iterator[Run]:
    """The runs to remove. The project is brought up to date first, since that can correct a run's status."""
    refold.catch_up(project)
    after = 0
    while page := list(due(project, days).filter(pk__gt=after)[:200]):
        yield from page
        after = page[-1].pk


def archive_folder(project: Project) -> Path:
    return Path(settings.FOLDLINE_DATA, "archive", project.name)


def remove(run: Run, *, archive: bool, by: str) -> Outcome:
    """Remove one run. The slow checks come first, with no lock. Of several servers, the one that gets the lock acts."""
    path = archive_folder(run.project) / f"{run.slug.replace(':', '_')}-{run.head[:12]}.zip" if archive else None
    unchanged = Run.objects.filter(pk=run.pk, head=run.head)
    with ExitStack() as stack:
        try:
            chains.require_intact(run)  # Removing a broken run would hide that it was tampered with.
            draft = path and _archived(run, path, by, stack)
        except Problem as problem:
            return Outcome(run, failure=problem.detail if unchanged.exists() else "")
        with log.writing(run.project, by) as transaction:
            if not unchanged.select_for_update() or hidden.holding(run.project, [run.slug]):
                return Outcome(run)
            if draft and path:
                atomic_files.publish(draft, path)
            end = {"last_seq": run.last_seq, "head": run.head}
            Tombstone.objects.create(project=run.project, slug=run.slug, removed_at=transaction.now, **end)
            hidden.detach(run)
            Trace.objects.filter(project=run.project, run=run.slug).delete()
            removal = {"run": run.slug, **end, "archive": path and path.name}
            writer = transaction.open(PROJECT_LOG)
            writer.add(project_log.event(project_log.RUN_REMOVED, removal))
            writer.topics |= wakeups.topics_of(run.slug)
    hidden.delete_garbage(run.pk)
    derived_fold.delete_unused(run.pk)
    return Outcome(run, path, is_removed=True)


def _archived(run: Run, path: Path, by: str, stack: ExitStack) -> Path:
    """Write a run's evidence to a draft file, and verify it before anything is removed."""
    from runs.evidence import offline  # Imported here, since most servers never archive.

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = stack.enter_context(atomic_files.draft_for(path))
    with draft.open("wb") as file:
        file.writelines(exports.evidence(run.project, run.slug, {run.pk: chains.head_of(run)}, by=by))
    offline.check(draft)
    return draft


def sweep() -> None:
    """A background job: remove the runs that are due, in the projects that have turned retention on."""
    derived_fold.delete_unused()
    costs.delete_orphans()
    for rules in ProjectSettings.objects.filter(retention_days__isnull=False).select_related("project"):
        if refold.count_out_of_date(rules.project).waiting:
            continue
        still_wanted = ProjectSettings.objects.filter(
            project=rules.project, retention_days=rules.retention_days, archive=rules.archive
        )
        for run in each_due(rules.project, rules.retention_days or MOST_DAYS):
            if not still_wanted.exists():
                break
            if cause := remove(run, archive=rules.archive, by="system").failure:
                logger.warning("Retention kept the run %s of %s. %s", run.slug, rules.project, cause)
