"""LangGraph: what `graph.stream` yields, or `graph.get_state_history`."""

from collections.abc import Iterator

from runs.formats.base import Item
from runs.formats.langgraph import chunks, history, stream
from runs.formats.source import Source
from runs.formats.spelling import any_case

NAME = "langgraph"
TITLE = "LangGraph"


def sniff(source: Source) -> int:
    values = chunks.head_of(source)
    kinds = {chunk.kind for chunk in map(chunks.labelled, values) if chunk}
    if not any(map(chunks.snapshot_of, values)) and kinds.issubset(chunks.OF_THE_SERVER):
        return 0 if kinds else chunks.sniff_bare(values)
    # A mode's name has no key to misspell, so only the messages show that the keys are in another case.
    return 40 if not chunks.has_messages(values) and chunks.has_messages(any_case(values)) else 90


def read(source: Source) -> Iterator[Item]:
    is_history = any(map(chunks.snapshot_of, chunks.head_of(source)[:1]))
    return history.read(source) if is_history else stream.read(source)
