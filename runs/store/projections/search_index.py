"""Stores the full-text index: the distinct words of each block of records.

That costs a fraction of one document for each record. A search narrows a block to its records by reading them.
"""

from runs.core.events.records import Record
from runs.core.fold.usage import span_of
from runs.core.json.values import Json, dumps_lines
from runs.core.search import tokenise
from runs.models import SearchBlock
from runs.store.inserts import Table
from runs.store.projections.base import Applied, Projection

_BLOCKS = Table(SearchBlock, ("run_id", "project_id", "first_seq", "last_seq", "words"))
BLOCK_RECORDS = 128
_BLOCK_WORDS = 5000  # PostgreSQL holds at most 1 MB of words in one row.


def content_of(record: Record) -> list[Json]:
    """The parts of a record that a search looks in."""
    data = record.data
    if span_of(record):  # Ids are noise here, and would double the index.
        data = data.copy()
        for key in ("span", "prompt", "message_id"):
            data.pop(key, None)
    return [data, record.change, record.actor, record.step]


def words_in(block: list[Record]) -> set[str]:
    return tokenise.of_json(dumps_lines(map(content_of, block)))


class SearchIndex(Projection):
    """A block also ends with its transaction, so `verify` checks words and not rows."""

    NAME, VERSION, MODEL, SEQ = "search", 2, SearchBlock, "first_seq"
    USES_FOLD = False

    def start(self) -> None:
        self._block: list[Record] = []

    def apply(self, applied: Applied) -> None:
        self._block.append(applied.record)
        if len(self._block) == BLOCK_RECORDS:
            self.flush()

    def flush(self) -> None:
        if block := self._block:
            key, words = (self.run.pk, self.run.project_id, block[0].seq, block[-1].seq), list(words_in(block))
            parts = (" ".join(words[at : at + _BLOCK_WORDS]) for at in range(0, len(words), _BLOCK_WORDS))
            self.inserts.add(_BLOCKS, [(*key, part) for part in parts])
            self.start()
