"""Writes a cost so that no one takes an estimate for a bill, or an unpriced call for a free one."""

from django.utils.html import format_html
from django.utils.safestring import SafeString

from runs.core.pricing.cost import Cost
from runs.display import units


def text(cost: Cost) -> str:
    """`$0.42` from the log, `~$0.42` as an estimate, `~$0.42 + unpriced`, `unpriced`, or nothing with no usage."""
    if cost.amount is None:
        return "unpriced" if cost.unpriced_calls else ""
    return f"{'~' * cost.is_estimate}{units.cost(cost.amount)}{' + unpriced' * bool(cost.unpriced_calls)}"


def explanation(cost: Cost) -> str:
    said = []
    if cost.is_estimate and cost.logged_cost:
        logged, priced = units.cost(cost.logged_cost), units.cost(cost.priced_cost)
        said.append(f"An estimate: {logged} from the log, and {priced} from tokens and prices.")
    elif cost.is_estimate:
        said.append("An estimate, from tokens and prices.")
    elif cost.logged_cost:
        said.append("As the log gives it.")
    if cost.unpriced_calls:
        said.append(
            f"No price is known for {cost.unpriced_calls:,} of {cost.calls:,} model call{'s' * (cost.calls > 1)}."
        )
    return " ".join(said)


def html(cost: Cost) -> SafeString:
    shown = text(cost)
    return format_html('<span class="cost" title="{}">{}</span>', explanation(cost), shown) if shown else SafeString("")
