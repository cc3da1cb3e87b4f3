"""The base class of projections."""

from typing import Any, ClassVar

import msgspec
from django.db.models import Model

from runs.core.events.records import Record
from runs.core.fold.fold import Effect, Fold
from runs.core.timeline.entries import EntryRow
from runs.models import Run
from runs.store.inserts import InsertBuffer


class Applied(msgspec.Struct, gc=False):
    """A record that the fold has just applied."""

    record: Record
    line: bytes
    effect: Effect
    entry: EntryRow


class Projection:
    """Writes what follows from one run's records. An instance lasts for one transaction, which holds the run's lock.

    Its rows must depend on the records alone: not on the clock, today's settings or how the records were batched.
    """

    NAME: ClassVar[str]  # Stored with each run, so it never changes.
    VERSION: ClassVar[int]  # Raise it with any change to what is stored. Stored runs are then brought up to date.
    USES_FOLD: ClassVar[bool] = True  # If so, a new version of the fold puts it out of date too.
    MODEL: ClassVar[type[Model] | None] = None  # Its table, which has a `run`.
    SEQ: ClassVar[str | None] = "seq"  # The column with the seq that a row belongs to, if there is one.
    RUN_COLUMNS: ClassVar[tuple[str, ...]] = ()  # The columns of the run's own row that it sets.
    UNCOMPARED: ClassVar[tuple[str, ...]] = ()  # Columns of `MODEL` that `verify` does not compare as they are.

    def __init__(self, run: Run, fold: Fold, inserts: InsertBuffer, memos: dict[str, Any], *, is_refold: bool) -> None:
        self.run, self.fold, self.inserts, self.is_refold = run, fold, inserts, is_refold
        # Under its NAME, it may keep here what is costly to read again. That lasts while the fold stays in memory.
        self.memos = memos
        self.start()

    def start(self) -> None:
        """Set up what the instance collects."""

    def apply(self, applied: Applied) -> None:
        """Take in the next record, in memory."""
        raise NotImplementedError

    def spill(self) -> None:
        """Pass to `inserts` the new rows so far of a table in `hidden.LARGE_TABLES`, and write nothing else."""

    def flush(self) -> None:
        """Write what has been collected: new rows through `inserts`, or by any query."""

    def clear(self, after: int, through: int | None) -> None:
        """Before a refold applies the records in this range, delete their old rows. None stands for the run's end."""
        if self.MODEL is None or (after and not self.SEQ):
            return
        bounds = {f"{self.SEQ}__gt": after, f"{self.SEQ}__lte": through} if self.SEQ else {}
        self.MODEL._default_manager.filter(run=self.run, **{name: seq for name, seq in bounds.items() if seq}).delete()

    def publish(self) -> bool:
        """After a refold's last record, make visible what was kept aside. Return False to get another transaction."""
        return True
