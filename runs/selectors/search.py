"""One page of a full-text search across a project's runs.

A page looks at a bounded number of index blocks and reads a bounded number of records, whatever it finds.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from accounts.models import Project
from runs.core import limits
from runs.core.events import records
from runs.core.events.records import Record
from runs.core.problems import Problem
from runs.core.run_filters import RunFilters
from runs.core.search import snippets
from runs.core.search.blocks import content_of
from runs.core.search.snippets import Piece
from runs.core.state_search.looked import Looked
from runs.core.timeline.entries import EntryRow
from runs.models import Run
from runs.selectors import run_list, state_search
from runs.store import entries, search_query
from runs.store.search_query import Block

BLOCKS = 300
RECORDS = 4096
_RECORDS_A_RUN = 1024  # Where only a few hits of each run are wanted.


class Hit(NamedTuple):
    run: Run
    record: Record
    snippet: list[Piece]


class SearchCursor(NamedTuple):
    """Where a page starts: in this block, at this seq or below."""

    block: int = run_list.NEWEST
    seq: int = run_list.NEWEST

    def __str__(self) -> str:
        return f"{self.block}.{self.seq}"

    @classmethod
    def parse(cls, cursor: str) -> "SearchCursor":
        parts = cursor.split(".") if cursor else []
        if len(parts) not in (0, 2) or not all(
            each.isascii() and each.isdecimal() and len(each) < 19 for each in parts
        ):
            raise Problem("bad_parameter", "The search cursor must be the `next` of an earlier page.")
        return cls(*map(int, parts))


@dataclass
class SearchPage:
    hits: list[Hit] = field(default_factory=list)
    next: SearchCursor | None = None
    looked: Looked | None = None  # For a question about state.


def page(
    project: Project,
    filters: RunFilters,
    start: SearchCursor,
    limit: int,
    *,
    run: Run | None = None,
    per_run: int | None = None,
) -> SearchPage:
    """A page of hits, newest first. `per_run` keeps one run from filling it."""
    terms = search_query.terms_of(filters.q)
    if not terms:
        return SearchPage()
    blocks = search_query.blocks(project, terms, run, start.block + 1, BLOCKS + 1)
    indexed = {block.run_id for block in blocks}
    passing = set(run_list.candidates(project, filters).filter(pk__in=indexed).values_list("pk", flat=True))
    # A block with many words is in the index in several parts.
    waiting = [_from(next(parts), start) for _, parts in groupby(blocks, key=lambda block: (block.run_id, block.first))]
    following = SearchCursor(blocks[-1].id, waiting.pop().last) if len(blocks) > BLOCKS else None
    waiting = [block for block in waiting if block.run_id in passing]
    looked = None
    if filters.state:
        ids = list(dict.fromkeys(block.run_id for block in waiting))
        looked = state_search.on_runs(project, filters.state, ids, filters.now)
        if looked.untried:
            cut = [block.run_id for block in waiting].index(ids[looked.tried])
            waiting, following = waiting[:cut], SearchCursor(waiting[cut].id, waiting[cut].last)
        waiting = [block for block in waiting if block.run_id in looked.passing]
    found, stop = _read(waiting, terms, limit, per_run)
    runs = Run.objects.in_bulk({run_id for run_id, _ in found})
    hits = [
        Hit(runs[run_id], record, snippets.snippet(content_of(record), terms))
        for run_id, record in found
        if run_id in runs
    ]
    return SearchPage(hits, stop or following, looked)


def entries_of(hits: list[Hit]) -> dict[tuple[int, int], EntryRow]:
    """The hits' entries, by the run's primary key and the seq."""
    found = entries.within([(hit.run.pk, hit.record.seq, hit.record.seq) for hit in hits])
    return {(entry.run_id, entry.seq): entry for entry in found}


def _read(
    waiting: list[Block], terms: list[str], limit: int, per_run: int | None
) -> tuple[list[tuple[int, Record]], SearchCursor | None]:
    """The records that hold the terms, each after its run's id, and where reading stopped if before the end."""
    chosen = _choose(waiting, _RECORDS_A_RUN if per_run else RECORDS)
    found: list[tuple[int, Record]] = []
    counts, size = Counter[int](), 0
    with search_query.candidates(chosen, terms) as candidates:
        for block, seq, line in _in_turn(waiting, chosen, candidates):
            if counts[block.run_id] == per_run or (line and not search_query.holds(line, terms)):
                continue
            size += len((line or "").encode())
            # Half a page of records: a hit holds little of its record, but adds its run's name.
            if line is None or len(found) == limit or (found and size > limits.PAGE_BYTES // 2):
                return found, SearchCursor(block.id, seq)
            found.append((block.run_id, records.decode(line)))
            counts[block.run_id] += 1
    return found, None


def _from(block: Block, start: SearchCursor) -> Block:
    return block._replace(last=min(block.last, start.seq)) if block.id == start.block else block


def _choose(waiting: list[Block], share: int) -> set[Block]:
    """The blocks that one page may read: the first ones, but of no run more than its share of records."""
    chosen, sizes = set(), Counter[int]()
    for block in waiting:
        if sizes.total() >= RECORDS:
            break
        if sizes[block.run_id] < share:
            chosen.add(block)
            sizes[block.run_id] += block.last - block.first + 1
    return chosen


def _in_turn(
    waiting: list[Block], chosen: set[Block], candidates: Iterator[search_query.Candidate]
) -> Iterator[tuple[Block, int, str | None]]:
    """The candidates of each block, newest first. A block that was not chosen gives its last seq and no line."""
    ahead = next(candidates, None)
    for block in waiting:
        if block not in chosen:
            yield block, block.last, None
        while ahead and ahead[0] == block.id:
            if ahead[1] <= block.last:
                yield block, ahead[1], ahead[2]
            ahead = next(candidates, None)
