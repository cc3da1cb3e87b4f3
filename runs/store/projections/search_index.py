"""Stores the full-text index: the distinct words of each block of records.

That costs a fraction of one document for each record. A search narrows a block to its records by reading them.
"""

from collections import deque
from collections.abc import Iterable

from runs.core.search.blocks import parts_of
from runs.models import SearchBlock
from runs.store.inserts import Table
from runs.store.projections.base import Applied, Projection
from runs.workers import jobs, pool

_BLOCKS = Table(SearchBlock, ("run_id", "project_id", "first_seq", "last_seq", "words"))
BLOCK_RECORDS = 128


class SearchIndex(Projection):
    """A block also ends with its transaction, so `verify` checks words and not rows."""

    NAME, VERSION, MODEL, SEQ = "search", 2, SearchBlock, "first_seq"
    USES_FOLD = False

    def start(self) -> None:
        self._block: list[Applied] = []
        self._ended = deque[tuple[int, int, Iterable[list[str]]]]()  # A worker may still be finding their words.

    def apply(self, applied: Applied) -> None:
        self._block.append(applied)
        if len(self._block) == BLOCK_RECORDS:
            self.end_block()

    def end_block(self) -> None:
        if block := self._block:
            if pool.is_helped():
                words: Iterable[list[str]] = pool.run(jobs.index_words, [each.line for each in block])
            else:
                words = [parts_of([each.record for each in block])]
            self._ended.append((block[0].record.seq, block[-1].record.seq, words))
            self._block = []

    def spill(self) -> None:
        self._write(keep=1)

    def flush(self) -> None:
        self.end_block()
        self._write(keep=0)

    def _write(self, keep: int) -> None:
        while len(self._ended) > keep:
            first, last, (parts,) = self._ended.popleft()
            self.inserts.add(_BLOCKS, [(self.run.pk, self.run.project_id, first, last, part) for part in parts])
