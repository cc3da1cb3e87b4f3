"""The work that workers do. Each job is a generator, so that the fold can begin on its first events."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from runs.core.events import request_body
from runs.core.events.event import Event
from runs.core.fold.traits import Traits, traits_of
from runs.core.json.values import dumps, too_deep
from runs.core.masking.masker import Masked, Masker, MaskSettings
from runs.core.problems import Problem
from runs.core.search.blocks import BLOCK_RECORDS, parts_of
from runs.core.timeline.titles import title_of
from runs.formats.readers.otlp import request as otlp_request
from runs.formats.readers.otlp.events import events_of
from runs.formats.readers.otlp.spans import Claim, Span, claims, own_run

_SPANS_AT_ONCE = 128

_masker = lru_cache(maxsize=16)(Masker)


class Chunk(msgspec.Struct):
    """Some checked events of one run."""

    events: list[Event]
    lines: list[int | None]
    masked: dict[int, Masked]  # By position, those that hold a secret.
    traits: list[Traits]
    words: list[list[str]]  # For each block of them in the search index, its rows there.
    errors: list[str] = []  # One for each span that was left out.

    def __reduce__(self) -> tuple[Any, ...]:
        """Cross between processes as JSON, which takes a fraction of the time that pickle does."""
        return _unpack, (dumps(self),)


_decode_chunk = msgspec.json.Decoder(Chunk).decode


def _unpack(encoded: bytes) -> Chunk:
    return _decode_chunk(encoded)


def _chunk(events: list[Event], lines: list[int | None], settings: MaskSettings) -> Chunk:
    masker = _masker(*settings)
    found = enumerate(map(masker.mask, events)) if masker.may_match(events) else ()
    masked = {position: each for position, each in found if each}
    stored = as_stored(events, masked)
    words = [parts_of(stored[start : start + BLOCK_RECORDS]) for start in range(0, len(stored), BLOCK_RECORDS)]
    return Chunk(events, lines, masked, [traits_of(event, title_of(event)) for event in stored], words)


def as_stored(events: list[Event], masked: dict[int, Masked]) -> list[Event]:
    return [masked[at].event if at in masked else event for at, event in enumerate(events)] if masked else events


def parse_events(body: bytes, settings: MaskSettings, checks_first: bool) -> Iterator[Chunk]:
    """With `checks_first`, it yields nothing unless every event is well formed."""
    if checks_first:
        deque(request_body.events_in(body), 0)
    parsed = request_body.events_in(body)
    while some := list(islice(parsed, BLOCK_RECORDS)):
        yield _chunk([event for event, _ in some], [line for _, line in some], settings)


class SpanGroup(NamedTuple):
    """Spans of one trace that go to one run."""

    first: Span  # With no content.
    own_run: str | None
    ids: list[str]


class SpanPlan(NamedTuple):
    """What must be known of a request's spans to lock their runs."""

    claimed: dict[str, Claim]
    linking: dict[str, Claim]  # The same, less the spans that go to a run of their own.
    groups: list[SpanGroup]  # A chunk follows for each.
    errors: list[str]


def parse_spans(body: bytes, is_protobuf: bool, settings: MaskSettings) -> Iterator[SpanPlan | Chunk]:
    problems: list[Problem] = []
    try:
        spans = otlp_request.spans_in(body, is_protobuf, problems.append)
    except RecursionError:
        raise too_deep() from None
    grouped = defaultdict(list)
    for span in sorted(spans, key=attrgetter("end")):
        grouped[span.trace, own_run(span)].append(span)
    parts = [
        (run, members[start : start + _SPANS_AT_ONCE])
        for (_, run), members in sorted(grouped.items(), key=lambda item: min(span.start for span in item[1]))
        for start in range(0, len(members), _SPANS_AT_ONCE)
    ]
    claimed = claims(spans)
    linking = claims(span for span in spans if not own_run(span)) if any(run for _, run in grouped) else claimed
    groups = [SpanGroup(_bare(members[0]), run, [span.id for span in members]) for run, members in parts]
    yield SpanPlan(claimed, linking, groups, [problem.detail for problem in problems])
    seen = defaultdict[tuple[str, str | None], set[str | None]](set)
    for run, members in parts:
        problems.clear()
        events = events_of(members, problems.append, seen[members[0].trace, run])
        chunk = _chunk(events, [None] * len(events), settings)
        chunk.errors = [problem.detail for problem in problems]
        yield chunk


def _bare(span: Span) -> Span:
    return Span(span.trace, span.id, span.parent, "", span.start, span.end, False, {})
