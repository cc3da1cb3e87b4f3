"""Stores where in each full block of a run each mark occurs, so that a filter reads only those records."""

from runs.core.timeline import marks
from runs.core.timeline.marks import BLOCK
from runs.models import MarkedRange
from runs.store.database import fetch
from runs.store.inserts import Table
from runs.store.projections.base import Applied, Projection

_RANGES = Table(MarkedRange, ("run_id", "block", "mark", "first_seq", "last_seq", "first_time", "last_time"))
_GROUPS = """
    SELECT type, actor, name, message IS NOT NULL, paths IS NOT NULL, MIN(seq), MAX(seq), MIN(sort_time), MAX(sort_time)
    FROM runs_entry WHERE run_id = %s AND seq > %s AND seq <= %s GROUP BY 1, 2, 3, 4, 5
"""


class Marks(Projection):
    """It reads the stored entries, so it comes after `Entries`. An append that fills no block writes nothing."""

    NAME, VERSION, MODEL, SEQ = "marks", 1, MarkedRange, None

    def start(self) -> None:
        self._first = self._next = self.fold.folded.seq // BLOCK  # The first block that was not full, and is not read.
        self._rows: dict[int, list[tuple[object, ...]]] = {}  # By block.
        self._reordered: set[int] = set()  # Blocks in which a later record moved a row to another time.

    def apply(self, applied: Applied) -> None:
        for seq, columns in applied.effect.corrections:
            if "sort_time" in columns:
                self._reordered.add((seq - 1) // BLOCK)

    def spill(self) -> None:
        """Read the blocks that have filled, so that the last transaction of a long write stays short."""
        for block in range(self._next, self.run.last_seq // BLOCK):
            self._rows[block], self._next = self._rows_of(block), block + 1

    def flush(self) -> None:
        self._rows |= {block: self._rows_of(block) for block in self._reordered if block < self._next}
        self.spill()
        if stored := [block for block in self._reordered if block < self._first]:
            MarkedRange.objects.filter(run=self.run, block__in=stored).delete()
        self.inserts.add(_RANGES, [row for rows in self._rows.values() for row in rows])
        self.start()

    def _rows_of(self, block: int) -> list[tuple[object, ...]]:
        found: dict[str, tuple[int, int, int, int]] = {}
        for *entry, first, last, earliest, latest in fetch(_GROUPS, [self.run.pk, block * BLOCK, (block + 1) * BLOCK]):
            for mark in marks.of_entry(*entry):
                old = found.get(mark, (first, last, earliest, latest))
                found[mark] = min(old[0], first), max(old[1], last), min(old[2], earliest), max(old[3], latest)
        return [(self.run.pk, block, mark, *bounds) for mark, bounds in found.items()]
