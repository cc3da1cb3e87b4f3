"""Checks the database: every chain, every projection and every tombstone. It changes nothing and blocks nobody."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from django.db.models import Exists, OuterRef

from accounts.models import Project
from runs.audit.exports import tombstones_of
from runs.audit.verify import projections
from runs.core.problems import Problem
from runs.evidence import chains
from runs.evidence.chains import ChainHead
from runs.evidence.seals import Seal
from runs.models import PROJECT_LOG, Entry, Run, StoredRecord
from runs.project_log import RUN_REMOVED
from runs.store import hidden, record_lines, temp_tables
from runs.store.chains import checked_records
from runs.store.projections.registry import out_of_date

# Limits on one read transaction. SQLite cannot empty its write-ahead log while one lasts.
_MOST_RUNS = 200
_MOST_RECORDS = 50_000


@dataclass
class Report:
    runs: int = 0
    records: int = 0
    removed: int = 0
    # A count of runs, by the names of their out-of-date projections and whether the run is the project log.
    out_of_date: Counter[tuple[str, bool]] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except Problem as problem:
            self.problems.append(problem.detail)


def check_project(project: Project, earlier: Seal | None = None) -> Report:
    report, after = Report(), 0
    unseen = {head.run: head for head in earlier.heads} if earlier else {}
    while after >= 0:
        with temp_tables.rolled_back_snapshot():
            runs = _next_runs(project, after)
            _check_runs(runs, {run.slug: unseen.pop(run.slug, None) for run in runs}, report)
        after = runs[-1].pk if runs else -1
    with temp_tables.rolled_back_snapshot():
        _check_removals(project, [*unseen.values(), *(earlier.removed if earlier else ())], report)
    return report


def _next_runs(project: Project, after: int) -> list[Run]:
    runs, count = [], 0
    for run in Run.objects.filter(project=project, pk__gt=after).order_by("pk")[:_MOST_RUNS]:
        run.project = project
        runs.append(run)
        if (count := count + run.last_seq) > _MOST_RECORDS:
            break
    return runs


def _check_runs(runs: Sequence[Run], sealed: Mapping[str, ChainHead | None], report: Report) -> None:
    intact, differing = [], {}
    for run in runs:
        report.runs, report.records = report.runs + (run.slug != PROJECT_LOG), report.records + run.last_seq
        with report.noting():
            records = checked_records(run, sealed[run.slug])
            is_searchable = projections.search_agrees(run, records)
            for _ in records:  # The rest of the chain, where the search index failed early.
                pass
            intact.append(run)
            if names := ", ".join(each.NAME for each in out_of_date(run.versions)):
                report.out_of_date[names, run.slug == PROJECT_LOG] += 1
            if not is_searchable:
                differing[run.pk] = "the search index"
    differing |= projections.differences(intact)
    report.problems += [
        f"Run {run.slug}: its records are intact, but {differing[run.pk]} does not match them. "
        f"Run: foldline rebuild {run.slug} --project {run.project.name}"
        for run in intact
        if run.pk in differing
    ]


def _check_removals(project: Project, sealed: Sequence[ChainHead], report: Report) -> None:
    """Check that tombstones and the project log's removals match. A tombstone alone is easily forged."""
    tombstones = {head.run: head for head in tombstones_of(project)}
    report.removed = len(tombstones)
    logged = {}
    with report.noting():
        for own_log in Run.objects.filter(project=project, slug=PROJECT_LOG):
            for line in record_lines.after(own_log):
                if (record := chains.parse(line, "A line of the project's own log")).type == f"project.{RUN_REMOVED}":
                    logged[record.data.get("head")] = record.data
    for head in tombstones.values():
        if logged.pop(head.head, {}).get("last_seq") != head.last_seq:
            report.problems.append(f"Run {head.run}: it has a tombstone, but the project's log has no such removal.")
    report.problems += [
        f"Run {data.get('run')}: it was removed, but its tombstone is gone." for data in logged.values()
    ]
    for head in sealed:
        with report.noting():
            chains.check_absent([head], tombstones)


def orphaned_rows() -> list[str]:
    """A problem for each deleted run that has left rows behind. Retention leaves none."""
    has_run = Exists(Run.objects.filter(pk=OuterRef("run_id")))
    return [
        f"The table {model._meta.db_table} has rows of a run that was deleted: run_id {pk}."
        for model in (StoredRecord, Entry)
        for pk in model._default_manager.filter(~has_run, hidden.is_visible())
        .values_list("run_id", flat=True)
        .distinct()[:20]
    ]
