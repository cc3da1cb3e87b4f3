"""`{% load overview %}`: writes the overview's figures, and picks their links."""

from django import template

from approvals.stats.comparison import Amount
from approvals.stats.figures import Tokens
from approvals.views.overview import Row
from runs.core.pricing.cost import Cost
from runs.display import costs, units

register = template.Library()
register.filter("cost_explained", costs.explanation)


@register.filter
def percent(rate: float | None) -> str:
    """Never 0% for a few, nor 100% for nearly all."""
    if rate is None:
        return "–"
    if 0 < rate < 0.001 or 0.999 < rate < 1:
        return "<0.1%" if rate < 0.5 else ">99.9%"
    return f"{rate:.1%}" if 0 < rate < 0.095 or 0.99 < rate < 1 else f"{rate:.0%}"


@register.filter
def behind(cost: Cost, runs_to_price: int) -> Cost:
    return cost._replace(is_behind=bool(runs_to_price))


@register.filter
def amount(cost: Cost) -> str:
    return costs.text(cost) or "–"


@register.filter
def split(tokens: Tokens) -> str:
    def with_parts(name: str, count: int, parts: dict[str, int]) -> str:
        stated = " and ".join(f"{units.tokens(part)} {word}" for word, part in parts.items() if part)
        return f"{units.tokens(count)} {name}{f', of which {stated}' * bool(stated)}."

    cached = {"cache reads": tokens.cache_read_tokens, "cache writes": tokens.cache_write_tokens}
    reasoning = {"reasoning": tokens.reasoning_tokens}
    return f"{with_parts('in', tokens.input_tokens, cached)} {with_parts('out', tokens.output_tokens, reasoning)}"


@register.filter
def median_of(value: Amount, key: str) -> str:
    write = {"cost": units.cost, "tokens": units.tokens, "duration_ms": units.duration}[key]
    return "~" * value.is_estimate + write(round(value.median or 0))


@register.simple_tag
def link_of(row: Row, measure: str) -> str:
    """The list's query for the runs behind one figure, or nothing if there are none."""
    if measure == "failure_rate":
        return row.failed if row.figures.failed else ""
    if measure == "approvals":
        return row.asking if row.figures.approvals else ""
    return row.runs
