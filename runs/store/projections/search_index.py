"""Stores the full-text index: the distinct words of each block of records.

That costs a fraction of one document for each record. A search narrows a block to its records by reading them.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter, is_

from runs.core.events.event import Event
from runs.core.events.records import Record
from runs.core.search.blocks import BLOCK_RECORDS, parts_of
from runs.models import SearchBlock
from runs.store.inserts import Table
from runs.store.projections.base import Applied, Projection

_BLOCKS = Table(SearchBlock, ("run_id", "project_id", "first_seq", "last_seq", "words"))
_DATA = attrgetter("data")  # A record shares this object with the event that it was made from.


class SearchIndex(Projection):
    """A block also ends with its transaction, so `verify` checks words and not rows."""

    NAME, VERSION, MODEL, SEQ = "search", 2, SearchBlock, "first_seq"
    USES_FOLD = False

    def start(self) -> None:
        self._block: list[Record] = []
        self._rows: list[tuple[object, ...]] = []  # SQLite writes a segment of its index for each statement.
        self._expected: Iterator[tuple[Sequence[Event], list[str]]] = iter(())

    @contextmanager
    def expecting(self, events: Sequence[Event], words: list[list[str]]) -> Iterator[None]:
        """Use words that were found beforehand, for each block that turns out to hold just those events."""
        self._end_block()
        blocks = (events[start : start + BLOCK_RECORDS] for start in range(0, len(events), BLOCK_RECORDS))
        self._expected = zip(blocks, words, strict=True)
        yield
        self._end_block()
        self._expected = iter(())

    def apply(self, applied: Applied) -> None:
        self._block.append(applied.record)
        if len(self._block) == BLOCK_RECORDS:
            self._end_block()

    def spill(self) -> None:
        self.inserts.add(_BLOCKS, self._rows)
        self._rows = []

    def flush(self) -> None:
        self._end_block()
        self.spill()

    def _end_block(self) -> None:
        if block := self._block:
            events, parts = next(self._expected, ((), []))
            if len(events) != len(block) or not all(map(is_, map(_DATA, events), map(_DATA, block))):
                parts = parts_of(block)
            key = (self.run.pk, self.run.project_id, block[0].seq, block[-1].seq)
            self._rows += [(*key, part) for part in parts]
            self._block = []
