"""`{% load failures %}`: a failure group's title, the links to its runs, and the small plot of its trend."""

from urllib.parse import parse_qs

from django import template
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import SafeString

from accounts.models import Project
from runs.core import run_filters, times
from runs.core.failures.trends import Trend
from runs.selectors import failures

register = template.Library()


@register.filter
def failure_title(group: str, project: Project) -> str:
    return failures.title(project, group) or f"the failure {group}"


@register.simple_tag(takes_context=True)
def runs_of(context: template.Context, group: failures.Group, link: str, **more: int | str) -> str:
    """The list of a group's runs by the filter `link`, within the page's filters. A time in `more` only narrows."""
    query = run_filters.joined(parse_qs(context.get("failure_query") or ""), {link: [group.id]})
    chosen: run_filters.RunFilters | None = context.get("filters")
    for name, value in more.items():
        if isinstance(value, int):
            bounds = [each for each in (value, getattr(chosen, name, None)) if each is not None]
            value = times.stamp(times.from_micros(max(bounds) if name == "since" else min(bounds)))
        query[name] = [value]
    return f"{reverse('runs', args=[context['project'].name])}?{run_filters.encode(query)}"


@register.simple_tag
def sparkline(trend: Trend) -> SafeString:
    most = max(trend.columns) or 1
    bars = "".join(f"M{5 * at + 2} 18v-{2 + 16 * count / most:.1f}" for at, count in enumerate(trend.columns) if count)
    return format_html('<svg class="sparkline" viewBox="0 0 69 18" aria-hidden="true"><path d="{}"/></svg>', bars)
