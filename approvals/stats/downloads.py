"""A breakdown as a CSV file, for the page and the API."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.utils.text import slugify

from accounts import clock
from accounts.models import Project
from approvals.stats import breakdown
from approvals.stats.selection import select
from runs.core import times
from runs.core.problems import Problem
from runs.core.run_filters import Given
from runs.core.text import counted
from runs.selectors import costs
from runs.store import refold

PRICING_SECONDS = 10.0


def sheet(project: Project, given: Given, group: str) -> HttpResponse:
    """A file has nowhere to say that it is not whole, so it is refused until it is."""
    group = breakdown.checked(group)
    chosen = select(project, given, times.micros(clock.now()))
    unread = chosen.looked.untried if chosen.looked else 0
    if left := refold.count_out_of_date(project).waiting or unread or costs.catch_up(chosen.runs, PRICING_SECONDS):
        detail = f"Foldline has yet to read or price {counted(left, 'run')}, so the file would not be whole."
        raise Problem("catching_up", f"{detail} Try again shortly.", status=503)
    name = f"{project.name}-by-{slugify(group.replace('.', '-'))}.csv"
    response = HttpResponse(breakdown.as_csv(breakdown.groups_of(chosen, group)), "text/csv; charset=utf-8")
    response.headers["Content-Disposition"] = content_disposition_header(True, name) or ""
    return response
