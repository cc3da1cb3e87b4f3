"""`{% load costs %}`: `{% cost_of x %}` writes a cost as exact, an estimate, partly unpriced or unpriced."""

from django import template
from django.utils.safestring import SafeString

from runs.core.pricing.cost import Cost
from runs.display import costs

register = template.Library()


@register.simple_tag
def cost_of(cost: Cost | None) -> SafeString:
    return costs.html(cost or Cost())
