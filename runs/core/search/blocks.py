"""The words by which a block of records is found."""

from collections.abc import Sequence

from runs.core.events.event import Event
from runs.core.fold.usage import span_of
from runs.core.json.values import Json, dumps_lines
from runs.core.search import tokenise

BLOCK_RECORDS = 128
_PART_WORDS = 5000  # PostgreSQL holds at most 1 MB of words in one row.


def content_of(record: Event) -> list[Json]:
    """The parts of a record that a search looks in."""
    data = record.data
    if span_of(record):  # Ids are noise here, and would double the index.
        data = data.copy()
        for key in ("span", "prompt", "message_id"):
            data.pop(key, None)
    return [data, record.change, record.actor, record.step]


def words_in(block: Sequence[Event]) -> set[str]:
    return tokenise.of_json(dumps_lines(map(content_of, block)))


def parts_of(block: Sequence[Event]) -> list[str]:
    """A block's words, as the text of its rows in the index."""
    words = list(words_in(block))
    return [" ".join(words[at : at + _PART_WORDS]) for at in range(0, len(words), _PART_WORDS)]
