"""Joins reports into model calls, so that their tokens and logged costs add up to the fold's totals."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

import msgspec

from runs.core.fold.usage import Usage
from runs.core.pricing.reports import Report
from runs.core.token_parts import Parts

_T = TypeVar("_T")


class Call(msgspec.Struct, gc=False):
    first: Report
    model: str
    provider: str
    variant: tuple[tuple[str, str], ...]
    input_tokens: int
    output_tokens: int
    parts: Parts
    logged_cost: int
    nodes: list[str]
    is_total: bool
    is_logged: bool  # The log gives its cost: on the call, or on spans below it.
    agent: str
    covers: "list[Call]" = []  # The calls with no cost of their own that its logged cost includes.

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def is_uncounted(self) -> bool:
        """Its usage could not be read."""
        return not (self.tokens or self.logged_cost)


def calls_of(reports: Sequence[Report], usage: Usage, agents: dict[str, str]) -> list[Call]:
    """In the order of their first records. A call that another covers is listed only there. `agents` are by span."""
    by_reply: dict[int | str, list[Report]] = defaultdict(list)
    for report in reports:
        by_reply[(usage.spans[report.node].reply or report.node) if report.node else report.reply].append(report)
    calls = _with_pieces_joined(call for group in by_reply.values() if (call := _joined(group, usage)))
    models = {report.node: report.model for report in reports if report.node}
    above: dict[str, str | None] = {}
    for call in calls:
        named = (_nearest_above(node, usage, agents, above) for node in call.nodes)
        call.agent = call.agent or next(filter(None, named), "")
        if call.nodes and not call.model:  # Mastra counts on the steps below a model's span.
            call.model = models.get(usage.spans[call.nodes[0]].parent or "", "")
    return _covered_by_totals(_covered_by_spans(calls, usage))


def _joined(group: Sequence[Report], usage: Usage) -> Call | None:
    """As in the fold, the largest of each count stands."""
    nodes = [each.node for each in group if each.node]
    counted = [usage.spans[each.node].counted if each.node else each.counts for each in group]
    inputs, outputs, cost = map(max, zip(*counted, strict=True))
    if not (inputs or outputs or cost or any(each.is_uncounted for each in group)):
        return None
    replies = [each for each in group if not each.is_total] or group
    # The provider's own name for a model, with its date, is the longer one.
    model = max((each.model for each in replies), key=len)
    return Call(
        group[0],
        model,
        next((each.provider for each in replies if each.provider), ""),
        max(each.variant for each in replies),
        inputs,
        outputs,
        _within(Parts(*map(max, zip(*(each.parts for each in group), strict=True))), inputs, outputs),
        cost,
        nodes,
        replies[0].is_total,
        bool(cost) or any(each.is_free for each in group) or any(usage.spans[node].has_cost_below for node in nodes),
        # The run's own report names the agent best, and the order in which spans arrived must not matter.
        min(((bool(each.node), each.agent) for each in group if each.agent), default=(False, ""))[1],
    )


def _within(parts: Parts, inputs: int, outputs: int) -> Parts:
    reads = min(parts.cache_read_tokens, inputs)
    writes = min(parts.cache_write_tokens, inputs - reads)
    return Parts(reads, writes, min(parts.reasoning_tokens, outputs), min(parts.cache_write_1h_tokens, writes))


def _with_pieces_joined(calls: Iterable[Call]) -> list[Call]:
    """A streamed reply is logged in pieces, of which only the first has the input, which decides the tier."""
    whole: list[Call] = []
    latest: dict[str, Call] = {}
    for call in calls:
        earlier = latest.get(call.first.speaker)
        is_own = not (call.nodes or call.is_total)
        is_piece = is_own and not call.input_tokens and not call.is_uncounted
        if is_piece and earlier and earlier.model == call.model and not (call.tokens and _one_is_logged(earlier, call)):
            earlier.output_tokens += call.output_tokens
            earlier.parts = Parts(*map(sum, zip(earlier.parts, call.parts, strict=True)))
            earlier.logged_cost += call.logged_cost
            earlier.is_logged |= call.is_logged
            continue
        whole.append(call)
        if is_own and call.input_tokens:
            latest[call.first.speaker] = call
    return whole


def _one_is_logged(earlier: Call, piece: Call) -> bool:
    """Tokens with a cost of their own say nothing of what earlier tokens cost."""
    return piece.is_logged and not earlier.is_logged


def _covered_by_spans(calls: list[Call], usage: Usage) -> list[Call]:
    """A span's cost includes the calls below it. An agent's also includes those that it only sums up."""
    paying = {node: call for call in calls if call.logged_cost for node in call.nodes}
    if not paying:
        return calls
    above: dict[str, Call | None] = {}
    left = []
    for call in calls:
        payers = () if call.is_logged else (_nearest_above(node, usage, paying, above) for node in call.nodes)
        if payer := next(filter(None, payers), None):
            payer.covers.append(call)
        else:
            left.append(call)
    for payer in [each for each in paying.values() if each.is_total and not each.tokens and not each.covers]:
        if any(payer.first.counts[:2]):
            start, end = payer.first.start, payer.first.end
            payer.covers = [each for each in left if not each.is_logged and start <= each.first.start <= end]
            taken = set(map(id, payer.covers))
            left = [each for each in left if id(each) not in taken]
    return left


def _nearest_above(node: str, usage: Usage, known: dict[str, _T], above: dict[str, _T | None]) -> _T | None:
    """`above` keeps the answers, so that a deep tree is walked once and a circle of parents ends."""
    walked, at = [], usage.spans[node].parent
    while at and at not in above and at not in known:
        above[at] = None
        walked.append(at)
        at = usage.spans[at].parent
    found = (known.get(at) or above[at]) if at else None
    above.update(dict.fromkeys(walked, found))
    return found


def _covered_by_totals(calls: list[Call]) -> list[Call]:
    """The cost in a log's total includes the earlier calls that gave none: all, or those of the model that it names."""
    logged: list[Call] = []
    waiting: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        if not call.is_logged:
            waiting[call.model].append(call)
            continue
        logged.append(call)
        if call.is_total and call.logged_cost and not call.nodes:
            for model in [call.model] if call.model else list(waiting):
                call.covers += waiting.pop(model, ())
    return sorted([*logged, *(call for each in waiting.values() for call in each)], key=lambda call: call.first.seq)
