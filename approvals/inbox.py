"""Which approvals a page lists, and in what order."""

import re
from itertools import islice
from typing import NamedTuple
from urllib.parse import parse_qs

from django.db.models import Q, QuerySet

from accounts import clock
from accounts.access import Principal
from accounts.models import Project
from approvals import voters
from approvals.core import people
from approvals.core.model import Approval
from approvals.core.terms import RISKS
from approvals.models import ApprovalRow
from approvals.selectors import approvals_of, with_outcome
from runs.core import run_filters, times
from runs.core.problems import Problem
from runs.core.text import label
from runs.selectors import run_list
from runs.web.paging import page_of

CARDS_A_PAGE = 20
ROWS_A_PAGE = 50
DECIDED = ("approved", "rejected")
_CURSOR = re.compile(r"([0-9])-([0-9]{1,18})")


class InboxFilters(NamedTuple):
    view: str = ""  # "" for all that are pending, "mine" or "history".
    risk: str = ""
    tool: str = ""  # Any part of its name.
    run: str = ""  # Any part of its id or name.
    status: str = ""  # In the history. "decided" is approved or rejected.
    by: str = ""  # In the history: "people", "policy" or "grant".
    outcome: str = ""  # In the history.
    only_run: str = ""  # One run, by its whole id.
    cursor: str = ""
    # The overview's links use these to list exactly what it counted.
    only_tool: str = ""  # One tool, by its whole name.
    since: int | None = None  # When it was asked.
    until: int | None = None
    after: int | None = None  # Only rows that are newer than this one.
    runs: str = ""  # Only the requests of the runs that pass this query of the run list.

    @property
    def narrows(self) -> bool:
        return self._replace(view="", cursor="") != InboxFilters()


class InboxPage(NamedTuple):
    rows: list[ApprovalRow]
    following: str | None  # The next page's cursor.


def why_not(who: Principal, approval: Approval) -> str:
    """Why this person may not decide it, or nothing if they may."""
    if not who.can_decide:
        return f"Deciding takes the approver role, and yours is {who.role}."
    barred = people.why_cannot_decide(approval, voters.person_of(who))
    return barred.detail if barred else ""


def awaits(who: Principal, approval: Approval) -> bool:
    is_entitled = not why_not(who, approval) and who.by not in approval.votes
    return is_entitled and people.free_seat(approval, voters.person_of(who)) is not None


def _narrowed(project: Project, rows: QuerySet[ApprovalRow], filters: InboxFilters) -> QuerySet[ApprovalRow]:
    if filters.risk:
        rows = rows.filter(urgency=RISKS.index(filters.risk))
    if tool := label(filters.tool):
        rows = rows.filter(tool__icontains=tool)
    if run := label(filters.run):
        rows = rows.filter(Q(run__slug__icontains=run) | Q(run__name__icontains=run))
    if slug := label(filters.only_run):
        rows = rows.filter(run__slug=slug)
    if tool := label(filters.only_tool):
        rows = rows.filter(tool=tool)
    if filters.since is not None:
        rows = rows.filter(requested_at__gte=times.from_micros(filters.since))
    if filters.until is not None:
        rows = rows.filter(requested_at__lt=times.from_micros(filters.until))
    if filters.after is not None:
        rows = rows.filter(pk__gt=filters.after)
    if filters.runs:
        chosen = run_filters.parse(parse_qs(filters.runs), times.micros(clock.now()))
        rows = rows.filter(run__in=run_list.matching(project, chosen).filter(run_list.named(chosen.q)))
    return rows.select_related("run")


def _first_awaiting(who: Principal, rows: QuerySet[ApprovalRow], most: int) -> list[ApprovalRow]:
    """The first rows that this person may decide.

    Votes and `on_behalf_of` have no columns, so the database narrows the rows and the rules do the rest.
    """
    if not who.can_decide:
        return []
    groups = {*who.groups, *(group for absent in voters.person_of(who).stands_for for group in absent.groups)}
    rows = rows.filter(Q(group=None) | Q(group__in=groups) | Q(escalated_to__in=groups)).exclude(requested_by=who.by)
    return list(islice((row for row in rows.iterator(most) if awaits(who, row.approval)), most))


def place_of(cursor: str) -> tuple[int, int]:
    """The urgency and number of the last request on the page before."""
    if not (place := _CURSOR.fullmatch(cursor)):
        raise Problem("bad_parameter", "cursor must come from the link to the next page.")
    return int(place[1]), int(place[2])


def pending(who: Principal, filters: InboxFilters) -> InboxPage:
    """A page of pending requests: the highest risk first, then the longest wait."""
    rows = _narrowed(who.project, approvals_of(who.project, "pending"), filters).order_by("urgency", "pk")
    if filters.cursor:
        urgency, pk = place_of(filters.cursor)
        rows = rows.filter(Q(urgency__gt=urgency) | Q(urgency=urgency, pk__gt=pk))
    most = CARDS_A_PAGE + 1
    found = _first_awaiting(who, rows, most) if filters.view == "mine" else list(rows[:most])
    return InboxPage(found[:CARDS_A_PAGE], f"{found[-2].urgency}-{found[-2].pk}" if len(found) == most else None)


def pending_count(project: Project) -> int:
    return ApprovalRow.objects.filter(project=project, status="pending").count()


def newest_pending(project: Project) -> int:
    """The number of the newest pending request, or 0."""
    rows = ApprovalRow.objects.filter(project=project, status="pending")
    return rows.order_by("-pk").values_list("pk", flat=True).first() or 0


def newest_awaiting(who: Principal) -> list[ApprovalRow]:
    rows = approvals_of(who.project, "pending").select_related("run").order_by("-pk")
    return _first_awaiting(who, rows, CARDS_A_PAGE)


def history(who: Principal, filters: InboxFilters) -> InboxPage:
    """A page of closed requests, the latest first."""
    if filters.status == "decided":
        closed = approvals_of(who.project).filter(status__in=DECIDED)
    else:
        closed = approvals_of(who.project, filters.status)
        closed = closed if filters.outcome else closed.exclude(status="pending")  # It may have run while pending.
    rows = _narrowed(who.project, closed, filters)
    if filters.outcome:
        rows = rows.filter(with_outcome(filters.outcome))
    if filters.by:
        rows = rows.filter(decided_by__startswith="user:" if filters.by == "people" else f"{filters.by}:")
    return InboxPage(*page_of(rows, filters.cursor, ROWS_A_PAGE))


def numbered(who: Principal, pks: list[int]) -> list[ApprovalRow]:
    return list(approvals_of(who.project).filter(pk__in=pks).select_related("run"))
