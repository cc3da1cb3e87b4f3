"""Writes a cost so that no one takes an estimate for a bill, or an unpriced call for a free one."""

from django.utils.html import format_html
from django.utils.safestring import SafeString

from runs.core.pricing.cost import Cost
from runs.core.token_parts import Parts
from runs.display import units


def text(cost: Cost) -> str:
    """`$0.42` from the log, `~$0.42` as an estimate, `~$0.42 + unpriced`, `unpriced`, or nothing with no usage."""
    if cost.amount is None:
        return "pricing…" if cost.is_behind else "unpriced" if cost.unpriced_calls else ""
    more = " so far" if cost.is_behind else " + unpriced" if cost.unpriced_calls else ""
    return f"{'~' * cost.is_estimate}{units.cost(cost.amount)}{more}"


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
    if cost.is_behind:
        said.append("Some calls have yet to be priced.")
    return " ".join(said)


def difference(first: Cost, second: Cost) -> str:
    """Empty unless both are whole: a part that is unpriced could be of any size."""
    if first.amount is None or second.amount is None or first.amount == second.amount:
        return ""
    if any(each.unpriced_calls or each.is_behind for each in (first, second)):
        return ""
    sign, mark = "+−"[second.amount < first.amount], "~" * (first.is_estimate or second.is_estimate)
    return f"{mark}{sign}{units.cost(abs(second.amount - first.amount))}"


def copied(amount: int) -> str:
    return f"{units.cost(amount)} of it was spent before the fork." if amount else ""


def split(parts: Parts) -> str:
    """Such as "212,147 cache reads, 63 reasoning". Empty if the log gives no parts."""
    named = zip(parts, ("cache reads", "cache writes", "reasoning"), strict=False)
    return ", ".join(f"{count:,} {name}" for count, name in named if count)


def html(cost: Cost) -> SafeString:
    shown = text(cost)
    return format_html('<span class="cost" title="{}">{}</span>', explanation(cost), shown) if shown else SafeString("")
