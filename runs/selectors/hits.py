"""One page of a full-text search across a project's runs.

A page looks at a bounded number of index blocks and reads a bounded number of records, whatever it finds.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from accounts.models import Project
from runs.core import records, snippets
from runs.core.filters import Filters
from runs.core.problems import Problem
from runs.core.records import Record
from runs.core.snippets import Piece
from runs.models import Run
from runs.selectors import listing
from runs.store import lines, matches, search
from runs.store.database import fetch
from runs.store.matches import Block

BLOCKS = 300
READS = 8
RECORDS_A_READ = 256


class Hit(NamedTuple):
    run: Run
    record: Record
    snippet: list[Piece]


class Place(NamedTuple):
    """Where a page starts: in this block, at this seq or below."""

    block: int = listing.NEWEST
    seq: int = listing.NEWEST

    def __str__(self) -> str:
        return f"{self.block}.{self.seq}"

    @classmethod
    def parse(cls, cursor: str) -> "Place":
        parts = cursor.split(".") if cursor else []
        if len(parts) not in (0, 2) or not all(
            each.isascii() and each.isdecimal() and len(each) < 19 for each in parts
        ):
            raise Problem("bad_parameter", "The search cursor must be the `next` of an earlier page.")
        return cls(*map(int, parts))


@dataclass
class Page:
    hits: list[Hit] = field(default_factory=list)
    next: Place | None = None


def page(
    project: Project, filters: Filters, start: Place, limit: int, *, run: Run | None = None, per_run: int | None = None
) -> Page:
    """Newest first. With `per_run`, one talkative run cannot fill the page."""
    terms, found = matches.terms_of(filters.q), Page()
    blocks = matches.blocks(project, terms, run, start.block + 1, BLOCKS + 1) if terms else []
    if len(blocks) > BLOCKS:
        found.next = Place(blocks[BLOCKS].id, blocks.pop().last)
    runs = listing.matching(project, filters).in_bulk({block.run_id for block in blocks})
    # A block with many words is in the index in several parts.
    parts = groupby(blocks, key=lambda block: (block.run_id, block.first))
    waiting = [_from(next(group), start) for (run_id, _), group in parts if run_id in runs]
    counts: Counter[int] = Counter()
    for _ in range(READS):
        for block, seq, short in _read(_take(waiting)):
            if counts[block.run_id] == per_run:
                continue
            line = short or lines.whole(block.run_id, seq)
            if not matches.holds(line, terms):
                continue
            if len(found.hits) == limit:
                return Page(found.hits, Place(block.id, seq))
            record = records.decode(line)
            found.hits.append(Hit(runs[block.run_id], record, snippets.snippet(search.content_of(record), terms)))
            counts[block.run_id] += 1
        waiting = [block for block in waiting if counts[block.run_id] != per_run]
    return Page(found.hits, Place(waiting[0].id, waiting[0].last)) if waiting else found


def _from(block: Block, start: Place) -> Block:
    return block._replace(last=min(block.last, start.seq)) if block.id == start.block else block


def _take(waiting: list[Block]) -> list[Block]:
    """Remove as many blocks from the front as one read holds."""
    taken, size = [], 0
    while waiting and size < RECORDS_A_READ:
        taken.append(block := waiting.pop(0))
        size += block.last - block.first + 1
    return taken


def _read(blocks: list[Block]) -> Iterator[tuple[Block, int, str | None]]:
    """Each record of the blocks, newest first. A long line is None, to be fetched by itself."""
    if not blocks:
        return
    sql = f"""SELECT block.id, record.seq, {lines.IF_SHORT} FROM runs_searchblock block
        JOIN runs_record record ON record.run_id = block.run_id
            AND record.seq BETWEEN block.first_seq AND block.last_seq
        WHERE block.id IN ({", ".join(["%s"] * len(blocks))})"""
    by_id = {block.id: block for block in blocks}
    for block_id, seq, line in sorted(fetch(sql, list(by_id)), reverse=True):
        if seq <= by_id[block_id].last:
            yield by_id[block_id], seq, line
