"""`{% load costs %}`: `{% cost_of x %}` writes a cost as exact, an estimate, partly unpriced or unpriced."""

from decimal import Decimal

from django import template
from django.utils.safestring import SafeString

from runs.core.pricing.cost import Cost, exact_dollars
from runs.core.token_parts import Parts
from runs.display import costs

register = template.Library()


@register.simple_tag
def cost_of(cost: Cost | None) -> SafeString:
    return costs.html(cost or Cost())


@register.filter
def token_split(parts: Parts | None) -> str:
    return costs.split(parts) if parts else ""


@register.filter
def rate(dollars: Decimal | float | None) -> str:
    return "" if dollars is None else exact_dollars(dollars)
