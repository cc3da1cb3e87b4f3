"""A run's bill: takes in its records, and sums its calls by model and agent.

It runs the fold's own rules for usage on those records, so each token is priced exactly as often as the fold counts it.
A later record can change what an earlier one counts for, so it keeps the reports and sums them anew.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from runs.core.events.records import Record
from runs.core.events.types import REPORTED
from runs.core.fold.fold import Fold, FoldState
from runs.core.fold.usage import node_of
from runs.core.json import changes
from runs.core.pricing.calls import Call, calls_of
from runs.core.pricing.prices import PriceBook
from runs.core.pricing.reports import Report, report_of
from runs.core.text import label

# Raise this with any change to what `runs.core.pricing` gives or keeps. Stored runs are then priced again.
VERSION = 2

FORKED = ("console.forked", f"{REPORTED}console.forked")
TYPES = ("model.requested", "model.responded", *FORKED)  # With every span's records, all that a bill needs.


class Line(NamedTuple):
    """What one call adds to the bill. From `calls` on, these are the sums that are stored."""

    seq: int
    model: str
    agent: str
    calls: int
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reasoning_tokens: int
    logged_cost: int
    priced_cost: int
    unpriced_calls: int
    unpriced_tokens: int


SUMS = Line._fields[3:]


class Bill(msgspec.Struct):
    folded: FoldState = msgspec.field(default_factory=FoldState)
    reports: list[Report] = []
    agents: dict[str, str] = {}  # Of the spans that name one. A model's span may leave that to those above it.
    forked_at: int = 0  # The records before this one are copies of another run's.
    prices: dict[bytes, int | None] = {}  # Of each call so far, by a digest of all that its price depends on.

    def add(self, record: Record) -> None:
        if record.type in FORKED:
            self.forked_at = record.seq
            return
        effect = Fold(lambda _: changes.EMPTY, self.folded).apply_usage(record)
        if effect.span and (agent := label(record.actor)):
            self.agents.setdefault(node_of(effect.span), agent)
        if report := report_of(record, effect):
            self.reports.append(report)

    def calls(self) -> list[Call]:
        return calls_of(self.reports, self.folded.usage, self.agents)

    def lines(self, book: PriceBook) -> Iterator[Line]:
        """A caller may stop at any line. The prices so far are kept."""
        for call in self.calls():
            if call.covers:
                yield from self._shares(call, book)
            elif call.is_logged:
                yield _line(call, call.model, call.agent, call.logged_cost, 0)
            else:
                yield _line(call, call.model, call.agent, 0, self._price(call, book))

    def _shares(self, payer: Call, book: PriceBook) -> Iterator[Line]:
        """Split one logged cost among the calls that it covers, or their models would seem to be free."""
        # By time, so that the rounding does not depend on the order in which spans arrived.
        calls = sorted(payer.covers, key=lambda each: each.first.start) + [payer] * bool(payer.tokens)
        models, agents = {each.model for each in payer.covers}, {each.agent for each in payer.covers}
        is_split = len(models) > 1 or len(agents) > 1
        model, agent = (each.pop() if len(each) == 1 else "" for each in (models, agents))
        prices = [self._price(each, book) for each in calls] if is_split else [None]
        weights = [price or 0 for price in prices] if all(prices) else [each.tokens for each in calls]
        left, weight = payer.logged_cost, sum(weights)
        for call, own in zip(calls, weights, strict=True):
            share = left * own // weight if weight else left
            left, weight = left - share, weight - own
            names = (call.model or model, call.agent or agent) if call is payer else (call.model, call.agent)
            yield _line(call, *names, share, 0)

    def _price(self, call: Call, book: PriceBook) -> int | None:
        if call.is_uncounted:
            return None
        asked = (call.model, call.provider, call.variant, call.first.start, call.input_tokens, call.output_tokens)
        key = hashlib.blake2b(repr((asked, *call.parts, call.is_total)).encode(), digest_size=10).digest()
        if key not in self.prices:
            self.prices[key] = book.price(call)
        return self.prices[key]


def _line(call: Call, model: str, agent: str, logged: int, priced: int | None) -> Line:
    unpriced = (1, call.tokens) if priced is None else (0, 0)
    tokens = (call.input_tokens, call.output_tokens, *call.parts[:3])
    return Line(call.first.seq, model, agent, 1, *tokens, logged, priced or 0, *unpriced)


def sums_of(lines: list[Line]) -> Counter[str]:
    """No sum is larger than a database column holds, even when many are added up there."""
    columns = list(zip(*lines, strict=True))[3:]
    return Counter({name: min(sum(column), 2**53) for name, column in zip(SUMS, columns, strict=False)})


def sums_by_model_and_agent(lines: list[Line]) -> dict[tuple[str, str], Counter[str]]:
    groups = defaultdict(list)
    for line in lines:
        groups[line.model, line.agent].append(line)
    return {names: sums_of(each) for names, each in groups.items()}
