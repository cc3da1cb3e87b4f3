"""The one way to write to the log: the API, imports, decisions and commands all come through here."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import partial

from django.db import DatabaseError
from django.db.transaction import on_commit

from accounts.models import Project
from runs.core.problems import Problem
from runs.models import CHANGING_RUN_COLUMNS, PROJECT_LOG, Run, Tombstone
from runs.store import database, fold_cache, hidden, outages, refold, runs, wakeups
from runs.store.duplicates import Incoming, Original
from runs.store.inserts import Table
from runs.store.projections import registry
from runs.store.writer import AppendContext, Appended, Writer, masker_for

__all__ = [
    "Appended",
    "Incoming",
    "Original",
    "Transaction",
    "Writer",
    "append",
    "masker_for",
    "writing",
    "writing_one",
]

_BLANK = {column: getattr(Run(), column) for column in CHANGING_RUN_COLUMNS}
_NEW_RUNS = Table(Run, ("project_id", "slug", "versions", *_BLANK), if_new=True)


class Transaction(AppendContext):
    """Appends to one or more runs of a project, all or nothing."""

    def __init__(self, project: Project, by: str) -> None:
        super().__init__(project, by)
        self.writers: dict[str, Writer] = {}

    def open(self, slug: str, *, create: bool = True) -> Writer:
        return self.open_all([slug], create=create)[slug]

    def open_all(self, slugs: Iterable[str], *, create: bool = True) -> dict[str, Writer]:
        """Lock runs. Name them all in one call: it takes them in a fixed order, which rules out deadlock."""
        wanted = sorted(set(slugs) - self.writers.keys())
        for start in range(0, len(wanted), 500):
            for run in self._lock(wanted[start : start + 500], create):
                # `writing` has done this already, unless a rebuild has begun since.
                self.writers[run.slug] = Writer(self, refold.up_to_date(run))
        return self.writers

    def _lock(self, slugs: list[str], create: bool) -> list[Run]:
        # With several runs, none is locked until all exist, or two writers could each hold what the other needs.
        at_once = len(slugs) == 1 or database.is_sqlite()
        found = runs.load(self.project, slugs, lock=at_once)
        if missing := sorted(set(slugs) - {run.slug for run in found}):
            if not create:
                raise runs.no_such_run(self.project, missing[0])
            versions = registry.versions()
            self.inserts.add(_NEW_RUNS, [(self.project.pk, slug, versions, *_BLANK.values()) for slug in missing])
            if gone := runs.slugs_among(Tombstone, self.project, missing):
                raise runs.no_such_run(self.project, min(gone))
        elif at_once:
            return found
        found = runs.load(self.project, slugs, lock=True)
        if len(found) < len(slugs):
            raise Problem("unavailable", "A run was being removed just now. Try again.", status=503)
        return found

    @contextmanager
    def _keeping_folds(self) -> Iterator[None]:
        """Around a caller's block, so that a refusal costs the next append nothing."""
        try:
            yield
        except Problem:
            for writer in self.writers.values():
                writer.projector.abandon()
            raise

    def _finish(self) -> None:
        # All are flushed before the first row is saved, so that their inserts are sent together.
        for writer, cached in [(writer, writer.finish()) for writer in self.writers.values()]:
            run = writer.run
            if not run.last_seq:
                run.delete()
                continue
            on_commit(partial(fold_cache.check_in, run, cached))
            if run.last_seq > writer.started_at:
                runs.save(run)
                fold_cache.save_if_due(run, cached)
                wakeups.announce(run, writer.topics)


@contextmanager
def writing(project: Project, by: str, *slugs: str) -> Iterator[Transaction]:
    """A transaction. When the block ends, its records and their projections are on disk and their readers are woken.

    `slugs` are the runs that the block will open, by default the project log. Those that are out of date are
    refolded first, in short transactions of their own.
    """
    transaction = Transaction(project, by)
    with _once_free(project, slugs or [PROJECT_LOG]), transaction.inserts.open(), transaction._keeping_folds():
        yield transaction
        transaction._finish()


def _once_free(project: Project, slugs: Sequence[str]) -> AbstractContextManager[None]:
    """A write transaction that begins once these runs are up to date, and no long write holds them."""
    for slug in runs.with_other_versions(project, slugs, registry.versions()):
        for run in runs.load(project, [slug]):
            refold.up_to_date(run)
    return hidden.transaction_once_free(project, slugs)


@contextmanager
def writing_one(project: Project, by: str, slug: str, *, is_long: bool) -> Iterator[Writer]:
    """`writing` for one run. On SQLite a long write lets other runs be written meanwhile: see `runs.store.hidden`."""
    if not (is_long and database.is_sqlite()):
        with writing(project, by, slug) as transaction:
            writer = transaction.open(slug)
            writer.spills = is_long
            yield writer
        return
    transaction, run = Transaction(project, by), None
    try:
        with ExitStack() as held:
            with _once_free(project, [slug]), transaction.inserts.open():
                run = refold.up_to_date(transaction._lock([slug], create=True)[0])
                held.enter_context(hidden.being_written(run))
                if is_new := not run.last_seq:
                    hidden.delete_row(run)  # It keeps its primary key, which SQLite never gives out again.
            with transaction.inserts.open(outside_a_transaction=True), transaction._keeping_folds():
                writer = transaction.writers[slug] = Writer(transaction, run, spills=True)
                yield writer
                writer.spill()
            with database.write_transaction(), transaction.inserts.open():
                if is_new:
                    run.save(force_insert=True)
                hidden.reveal(run)
                transaction._finish()
    except Exception:
        with suppress(DatabaseError, Problem):  # A background job tries again.
            hidden.delete_garbage(run.pk if run else None)
        outages.forget_writes()
        raise


def append(project: Project, slug: str, batch: Sequence[Incoming], *, by: str) -> Appended:
    with writing(project, by, slug) as transaction:
        return transaction.open(slug).append(batch)
