"""The SQL for search: finds the blocks that hold some words, and then which of their records do."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple

from accounts.models import Project
from runs.core.events import records
from runs.core.events.records import Record
from runs.core.json.values import dumps
from runs.core.search import tokenise
from runs.core.search.blocks import content_of
from runs.models import Run
from runs.store import database, hidden, record_lines
from runs.store.cursors import planner_hint, stream
from runs.store.database import among

_MOST_TERMS = 12
_LONGEST_HELD = 65_536  # A block's lines are held together, so a longer one is fetched by itself when its turn comes.


class Block(NamedTuple):
    id: int
    run_id: int
    first: int
    last: int


class _Source(NamedTuple):
    """Some rows of `runs_searchblock block`, in SQL."""

    condition: str
    parameters: Sequence[object] = ()
    tables: str = "runs_searchblock block"
    id: str = "block.id"  # The block's id, as the index that finds it names it.


# The id of a record's block, its seq and its line.
Candidate = tuple[int, int, str]


def terms_of(text: str) -> list[str]:
    return tokenise.of_text(tokenise.with_letters(text))[:_MOST_TERMS]


def find(project: Project, text: str, most: int, *, run: Run | None = None) -> list[Record]:
    """Records that hold every word of `text`, the last as a prefix, newest first. Nothing in `text` is syntax."""
    terms = terms_of(text)
    if not terms:
        return []
    with _reading(_indexed(project, terms, run), terms) as found:
        return list(map(records.decode, islice((line for _, _, line in found if holds(line, terms)), most)))


def blocks(project: Project, terms: list[str], run: Run | None, before: int, limit: int) -> list[Block]:
    """The newest blocks below `before` that hold every term, though perhaps not in one record."""
    source = _indexed(project, terms, run)
    sql = f"""SELECT block.id, block.run_id, block.first_seq, block.last_seq FROM {source.tables}
        WHERE {source.condition} AND {source.id} < %s ORDER BY {source.id} DESC LIMIT %s"""
    with planner_hint("seqscan"):
        return [Block(*row) for row in database.fetch(sql, [*source.parameters, before, limit])]


def candidates(chosen: Iterable[Block], terms: list[str]) -> AbstractContextManager[Iterator[Candidate]]:
    """The records of these blocks that may hold the terms, newest first, in one query."""
    return _reading(_Source(f"block.id IN {among(block.id for block in chosen)}"), terms)


def holds(line: str, terms: list[str]) -> bool:
    text = tokenise.plain(tokenise.with_letters(line))
    if not all(term in text for term in terms):
        return False
    found = tokenise.of_json(dumps(content_of(records.decode(line))))
    return found.issuperset(terms[:-1]) and any(word.startswith(terms[-1]) for word in found)


def _indexed(project: Project, terms: list[str], run: Run | None) -> _Source:
    scope, pk = ("block.run_id = %s", run.pk) if run else ("block.project_id = %s", project.pk)
    scope += f" AND {hidden.visible_sql('block', 'first_seq')}"
    # A single letter as a prefix would have the database merge a large part of its index.
    is_prefix = len(terms[-1]) > 1
    if database.is_sqlite():
        query = " ".join(f'"{term}"' for term in terms) + "*" * is_prefix
        tables = "runs_search CROSS JOIN runs_searchblock block ON block.id = runs_search.rowid"
        return _Source(f"runs_search MATCH %s AND {scope}", [query, pk], tables, "runs_search.rowid")
    if run:  # Its own blocks are fewer than those that the index might give.
        has_words = " AND ".join(["strpos(' ' || words || ' ', %s) > 0"] * len(terms))
        patterns = [*(f" {term} " for term in terms[:-1]), f" {terms[-1]}{'' if is_prefix else ' '}"]
        return _Source(f"{scope} AND {has_words}", [pk, *patterns])
    query = " & ".join(f"'{term}'" for term in terms) + ":*" * is_prefix
    # The OFFSET leaves the planner no other index. With one, it would split each block into words again.
    tables = """(SELECT id, run_id, project_id, first_seq, last_seq FROM runs_searchblock
        WHERE array_to_tsvector(string_to_array(words, ' ')) @@ %s::tsquery OFFSET 0) block"""
    return _Source(scope, [query, pk], tables)


@contextmanager
def _reading(source: _Source, terms: list[str]) -> Iterator[Iterator[Candidate]]:
    """Stream the blocks' records that may hold the terms.

    The database leaves out the ASCII lines that lack a term. It cannot ignore the case and accents of the others,
    or read the letters that JSON inside a string spells as escapes.
    """
    if database.is_sqlite():
        has_term, size = "line LIKE '%%' || %s || '%%'", "length(CAST(line AS blob))"
        has_escape = "instr(line, %s) > 0"
        reading = "CROSS JOIN runs_record record ON {} WHERE"
    else:
        has_term, size = 'strpos(lower(line COLLATE "C"), %s) > 0', "octet_length(line)"
        has_escape = "strpos(line, %s) > 0"
        # The OFFSET holds the planner to reading block by block, whatever its statistics say.
        reading = "CROSS JOIN LATERAL (SELECT seq, line FROM runs_record record WHERE {} OFFSET 0) record WHERE"
    in_block = "record.run_id = block.run_id AND record.seq BETWEEN block.first_seq AND block.last_seq"
    sql = f"""SELECT block.id, block.run_id, block.first_seq, record.seq,
            CASE WHEN length(line) <= {_LONGEST_HELD} THEN line END
        FROM {source.tables} {reading.format(in_block)} {source.condition}
            AND ({" AND ".join([has_term] * len(terms))} OR {size} > length(line) OR {has_escape})
        ORDER BY {source.id} DESC"""
    with stream(sql, [*source.parameters, *terms, r"\\u"]) as rows:
        yield _newest_first(rows)


def _newest_first(rows: Iterator[tuple[int, int, int, int, str | None]]) -> Iterator[Candidate]:
    # A block with many words is in the index in several parts, each of which brings all its records.
    for (run_id, _), group in groupby(rows, key=itemgetter(1, 2)):
        by_seq = {seq: (block, line) for block, _, _, seq, line in group}
        for seq, (block, line) in sorted(by_seq.items(), reverse=True):
            yield block, seq, line or record_lines.whole(run_id, seq)
