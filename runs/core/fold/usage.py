"""Token and cost totals, each counted once."""

import msgspec

from runs.core.events.event import Event
from runs.core.events.records import Record
from runs.core.json.values import JsonObject, as_text, plausible_number
from runs.core.token_counts import has_anthropic_names, is_unreadable, usage_of
from runs.core.token_parts import cached_apart, reasoning_apart

# Costs add up as whole numbers of this fraction: a sum of floats would depend on the order of arrival.
COST_SCALE = 10**10
_MOST = 2**62  # What a database column holds, with room to spare.
_TOKENS, _COST = 1, 2
OUR_FORMATS = (None, "native", "export")

Counts = tuple[int, int, int]  # Input tokens, output tokens and cost.
_NOTHING = (0, 0, 0)


class SpanUsage(msgspec.Struct, array_like=True, gc=False):
    parent: str | None = None
    counted: Counts = _NOTHING
    below: int = 0  # Whether a span below it states tokens, a cost or both.
    reply: int = 0  # The key of its `SharedReply`.
    is_missing: bool = False  # Only its children have arrived.

    @property
    def has_cost_below(self) -> bool:
        return bool(self.below & _COST)


class SharedReply(msgspec.Struct, array_like=True, gc=False):
    """A reply that several sources report. The largest of their counts stands."""

    own: Counts = _NOTHING
    spans: tuple[str, ...] = ()
    excess: Counts = _NOTHING  # What has been taken off the totals for it.


def span_of(record: Event) -> JsonObject | None:
    """The span that a record came from. Such records arrive in any order."""
    span = record.data.get("span")
    return span if span and isinstance(span, dict) and isinstance(span.get("id"), str) else None


def tracer_of(span: JsonObject | None) -> str:
    """The instrumentation that made a span."""
    scope = span and span.get("scope")
    return as_text(scope.get("name"))[:200] if isinstance(scope, dict) else ""


def node_of(span: JsonObject, key: str = "id") -> str:
    return f"{str(span.get('trace'))[-8:]}{span[key]}"


def counts_of(record: Record) -> Counts | None:
    """A record's usage, with the cached and the reasoning tokens added where its provider counts them apart."""
    data = record.data
    if type(usage := data.get("usage")) is dict and _is_a_providers(usage, record):
        counts = stated_counts({"usage": usage_of(usage)})
    else:
        counts = stated_counts(data)
    if not counts or not (counts[0] or counts[1]):
        return counts
    inputs = counts[0] + cached_apart(data, counts[0])
    return inputs, counts[1] + reasoning_apart(data, inputs + counts[1]), counts[2]


def _is_a_providers(usage: JsonObject, record: Record) -> bool:
    """Whether a usage is as a provider gave it. Readers keep Anthropic's names, but have added those counts already."""
    if type(usage.get("input_tokens")) is int is type(usage.get("output_tokens")):
        if has_anthropic_names(usage):
            return record.is_as_sent and "span" not in record.data
        if type(usage.get("cost")) is not str:
            return False
    return record.via in OUR_FORMATS and "span" not in record.data


def is_uncounted(record: Record, counts: Counts | None) -> bool:
    """Whether a reply states usage from which no count can be read. It is a call of unknown cost, not a free one."""
    return counts is None and "span" not in record.data and is_unreadable(record.data.get("usage"))


def stated_counts(data: JsonObject) -> Counts | None:
    usage = data.get("usage")
    if not isinstance(usage, dict):
        return None
    counts = (
        int(plausible_number(usage.get("input_tokens")) or 0),
        int(plausible_number(usage.get("output_tokens")) or 0),
        min(round((plausible_number(usage.get("cost")) or 0) * COST_SCALE), _MOST),
    )
    return counts if any(counts) else None


class Usage(msgspec.Struct):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: int = 0
    has_uncounted: bool = False  # See `is_uncounted`.
    spans: dict[str, SpanUsage] = {}
    replies: dict[int, SharedReply] = {}
    wrappers: dict[str, str] = {}  # The span of each agent that states usage, by the id of its last reply.

    def add_span(self, span: JsonObject, counts: Counts | None) -> None:
        """Count a span's usage. A wrapper repeats its children's, so tokens or a cost count only with none below."""
        node = self.spans.setdefault(node_of(span), SpanUsage())
        node.is_missing = False
        if node.parent is None and isinstance(span.get("parent"), str) and span["parent"]:
            node.parent = node_of(span, "parent")
            self.spans.setdefault(node.parent, SpanUsage(is_missing=True))
        if counts and node.counted == _NOTHING:
            node.counted = _without(counts, node.below)
            self.add(node.counted)
        self._note_above(node)

    def _note_above(self, node: SpanUsage) -> None:
        """Tell the spans above one what is stated at it or below it. An own report of its reply counts as its word."""
        stated = node.below | _parts(node.counted)
        if node.reply:
            stated |= _parts(self.replies[node.reply].own)
        above = node
        while stated and above.parent:
            above = self.spans[above.parent]
            if not stated & ~above.below:
                break
            self._discount(above, stated)

    def note_reply(self, response_id: str, counts: Counts | None) -> None:
        """An agent's span that names a model's reply sums that up with the others, even if they are not below it."""
        if counts and response_id in self.wrappers:
            self._discount(self.spans[self.wrappers.pop(response_id)], _parts(counts))

    def _discount(self, node: SpanUsage, stated: int) -> None:
        node.below |= stated
        if node.counted != _NOTHING:
            self.add(node.counted, -1)
            node.counted = _without(node.counted, node.below)
            self.add(node.counted)
            self._recount(node.reply)

    def share(self, key: int, node: str, counts: Counts | None) -> None:
        """Note that a span, or with no `node` an own event, reports the reply with this key. It is counted already."""
        reply = self.replies.setdefault(key, SharedReply())
        if not node:
            reply.own = counts or _NOTHING
        elif node not in reply.spans:
            reply.spans, self.spans[node].reply = (*reply.spans, node), key
        for each in reply.spans if reply.own != _NOTHING else ():
            self._note_above(self.spans[each])
        self._recount(key)

    def _recount(self, key: int) -> None:
        if reply := self.replies.get(key):
            stated = [reply.own, *(self.spans[node].counted for node in reply.spans)]
            first, second, third = (sum(column) - max(column) for column in zip(*stated, strict=True))
            self.add(reply.excess)
            reply.excess = (first, second, min(third, _MOST))
            self.add(reply.excess, -1)

    def add(self, counts: Counts, sign: int = 1) -> None:
        self.input_tokens = min(self.input_tokens + sign * counts[0], _MOST)
        self.output_tokens = min(self.output_tokens + sign * counts[1], _MOST)
        self.cost = max(min(self.cost + sign * counts[2], _MOST), -_MOST)


def _parts(counts: Counts) -> int:
    return _TOKENS * any(counts[:2]) | _COST * bool(counts[2])


def _without(counts: Counts, parts: int) -> Counts:
    first, second = (0, 0) if parts & _TOKENS else counts[:2]
    return first, second, 0 if parts & _COST else counts[2]
