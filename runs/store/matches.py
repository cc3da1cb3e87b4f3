"""Reading the search index: the blocks that hold some words, and which of their records do."""

from collections.abc import Iterator
from typing import NamedTuple

from accounts.models import Project
from runs.core import records, words
from runs.core.records import Record
from runs.core.values import dumps
from runs.models import Run
from runs.store import database, lines
from runs.store.search import content_of

_MOST_TERMS = 12


class Hit(NamedTuple):
    run: Run
    record: Record
    block: int  # Give it back as `before` to go on from there.


class Block(NamedTuple):
    id: int
    run_id: int
    first: int
    last: int


def terms_of(text: str) -> list[str]:
    return words.of_text(text)[:_MOST_TERMS]


def find(project: Project, text: str, *, run: Run | None = None, before: int | None = None) -> Iterator[Hit]:
    """Records that hold every word of `text`, the last as a prefix, newest first. Nothing in `text` is syntax."""
    terms = terms_of(text)
    if not terms:
        return
    runs = {run.pk: run} if run else {}
    before = before or 2**62
    while page := blocks(project, terms, run, before):
        runs |= Run.objects.in_bulk({run_id for _, run_id, _, _ in page} - runs.keys())
        for block, run_id, first, last in page:
            for line in reversed(list(lines.after(runs[run_id], first - 1, last))):
                if holds(line, terms):
                    yield Hit(runs[run_id], records.decode(line), block)
        before = page[-1].id


def holds(line: str, terms: list[str]) -> bool:
    text = words.plain(line)
    if not all(term in text for term in terms):
        return False
    found = words.of_json(dumps(content_of(records.decode(line))))
    return found.issuperset(terms[:-1]) and any(word.startswith(terms[-1]) for word in found)


def blocks(project: Project, terms: list[str], run: Run | None, before: int, limit: int = 50) -> list[Block]:
    """The newest blocks below `before` that hold every term, though perhaps not in one record."""
    columns = "block.id, block.run_id, block.first_seq, block.last_seq"
    scope = "block.run_id = %s" if run else "block.project_id = %s"
    # A single letter as a prefix would have the database merge a large part of its index.
    is_prefix = len(terms[-1]) > 1
    if database.is_sqlite():
        query = " ".join(f'"{term}"' for term in terms) + "*" * is_prefix
        sql = f"""SELECT {columns} FROM runs_search CROSS JOIN runs_searchblock block ON block.id = runs_search.rowid
            WHERE runs_search MATCH %s AND {scope} AND runs_search.rowid < %s
            ORDER BY runs_search.rowid DESC LIMIT %s"""
    else:
        query = " & ".join(f"'{term}'" for term in terms) + ":*" * is_prefix
        sql = f"""SELECT {columns} FROM runs_searchblock block
            WHERE array_to_tsvector(string_to_array(block.words, ' ')) @@ %s::tsquery AND {scope} AND block.id < %s
            ORDER BY block.id DESC LIMIT %s"""
    return [Block(*row) for row in database.fetch(sql, [query, run.pk if run else project.pk, before, limit])]
