"""The audit page, and downloads for people who are signed in."""

import re
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import render

from accounts.access import Principal
from accounts.decorators import page
from runs.audit import downloads, exports
from runs.audit.filters import ANY, AuditFilters
from runs.audit.listing import AuditCursor, AuditItem, AuditListing
from runs.core import times
from runs.core.events.types import REPORTED, RUNTIME_TYPES
from runs.core.fold import outcomes
from runs.core.json.values import JsonObject, as_text
from runs.core.periods import DATE
from runs.core.problems import Problem
from runs.core.text import brief, clip
from runs.evidence.audit_csv import DECISIONS
from runs.models import PROJECT_LOG, Tombstone

PAGE_ROWS = 50
_EMPTY: tuple[object, ...] = (None, "", [], {})
_CIRCUMSTANCES = ("question", "answer", "standing_in_for", "channel", "gave_grant")
_CURSOR = re.compile(r"([0-9]{1,18})\.([0-9]{1,18})\.([0-9]{1,9})")
_FORMAT_OF = {format.file: name for name, format in exports.FORMATS.items()}
_TYPES = ("approval.*", "console.*", "project.*", "tool.*", *RUNTIME_TYPES, "approval.claimed", "project.export.made")


@page()
def audit(request: HttpRequest, who: Principal) -> HttpResponseBase:
    filters = AuditFilters.of(_with_times(request.GET.dict()))
    context = {"filters": filters, "query": urlencode(filters.given), "tabs": _tabs(filters), **_choices(who)}
    try:
        listing = AuditListing.of(who.project, filters)
        context |= _page(listing, _parse_cursor(request.GET.get("before")), _parse_cursor(request.GET.get("after")))
    except Problem as problem:
        return render(request, "audit/page.html", context | {"problem": problem}, status=problem.status)
    removed = Tombstone.objects.filter(project=who.project, slug=filters.run).first() if filters.run else None
    period = {"since": _moment(filters.since, filters.start), "until": _moment(filters.until, filters.end)}
    return render(request, "audit/page.html", context | period | {"removed": removed})


def _with_times(query: dict[str, Any]) -> dict[str, Any]:
    """The form has a date and an optional time for each bound. A browser refuses one field for both with no time."""
    timed = [name for name in ("since", "until") if query.get(f"{name}_time")]
    return query | {name: f"{query.get(name, '')} {query[f'{name}_time']}" for name in timed}


@page()
def project_file(request: HttpRequest, who: Principal, file: str) -> HttpResponseBase:
    return downloads.download(request, who, _FORMAT_OF[file], AuditFilters.of(request.GET))


@page()
def run_file(request: HttpRequest, who: Principal, run: str, file: str) -> HttpResponseBase:
    return downloads.download_run(request, who, _FORMAT_OF[file], run)


@page()
def public_key(request: HttpRequest, who: Principal) -> HttpResponseBase:
    return downloads.public_key()


def _tabs(filters: AuditFilters) -> list[tuple[str, str, bool]]:
    """Each tab's title, query and whether it is current. A tab keeps the filters that still apply under it."""
    rest = {
        name: text
        for name, text in filters.given.items()
        if (name, text) != ("run", PROJECT_LOG) and name != "decision"
    }
    period = {name: text for name, text in rest.items() if name in ("since", "until", "by")}
    is_project_log = filters.run == PROJECT_LOG
    return [
        ("All records", urlencode(rest), not is_project_log and not filters.decision),
        (
            "Decisions only",
            urlencode(rest | {"type": "", "decision": ANY}),
            not is_project_log and bool(filters.decision),
        ),
        ("Project log", urlencode(period | {"run": PROJECT_LOG}), is_project_log),
    ]


def _choices(who: Principal) -> dict[str, Any]:
    people = who.project.memberships.order_by("user__username").values_list("user__username", flat=True)
    return {
        "people": people[:200],
        "types": _TYPES,
        "decisions": [ANY, *DECISIONS.values()],
        "outcomes": outcomes.CHOICES,
    }


def _page(listing: AuditListing, before: AuditCursor | None, after: AuditCursor | None) -> dict[str, Any]:
    """One page of rows, newest first, with the cursors to its neighbours."""
    found = [_table_row(item) for item in listing.page(PAGE_ROWS + 1, after=after, before=before, backwards=not after)]
    has_more, rows = len(found) > PAGE_ROWS, found[:PAGE_ROWS]
    if after:
        rows.reverse()
    has_newer, has_older = (has_more, True) if after else (bool(before), has_more)
    return {
        "rows": rows,
        "newer": rows[0]["cursor"] if rows and has_newer else "",
        "older": rows[-1]["cursor"] if rows and has_older else "",
    }


def _table_row(found: AuditItem) -> dict[str, Any]:
    row, record = found.row, found.record
    is_project_log = row.run == PROJECT_LOG
    if is_project_log:
        detail = " · ".join(f"{key} {brief(value, 40)}" for key, value in record.data.items() if value not in _EMPTY)
    else:
        title = "" if row.reason or (row.decision and found.approval) else found.title
        detail = (row.args if row.args != "{}" else "") or title or ("" if row.decision else row.changes)
    return {name: clip(text, 200) for name, text in row._asdict().items()} | {
        "cursor": ".".join(map(str, found.cursor)),
        "day": row.recorded_at[:10],
        "clock": row.recorded_at[11:19],
        "detail": "" if detail == row.tool else clip(detail, 200),
        "detail_class": "mono" if detail[:1] in ("{", "[") else "",
        "lengths": record.mask_lengths,
        "is_project_log": is_project_log,
        "change": clip((found.approval and found.approval.effect) or row.changes, 200) if row.decision else "",
        "is_alarming": row.outcome in outcomes.ALARMS,
        "ran_tool": found.approval.ran_tool if found.approval else "",
        "circumstances": _circumstances(record.data) if row.decision else {},
        "is_edited": row.args not in ("", row.requested_args),
        "is_reported": row.type.startswith(REPORTED),
        # The project's own log has no run page to read a record on.
        "full_data": record.data if is_project_log and "…" in clip(detail, 200) else None,
    }


def _circumstances(data: JsonObject) -> dict[str, str]:
    """What else a decision's record says of how it was made."""
    return {key: clip(as_text(data[key]), 200) for key in _CIRCUMSTANCES if key in data}


def _parse_cursor(cursor: str | None) -> AuditCursor | None:
    if not cursor:
        return None
    if found := _CURSOR.fullmatch(cursor):
        return AuditCursor(*map(int, found.groups()))
    raise Problem("bad_parameter", "This link to a page of the audit is damaged. Filter again to start at the newest.")


def _moment(given: str, micros: int | None) -> str:
    """A bound as the form shows it: a date, or a date, T and a time."""
    if DATE.fullmatch(given):
        return given
    try:
        return "" if micros is None else times.stamp(times.from_micros(micros))[:19].removesuffix(":00")
    except OverflowError:  # The end of the year 9999.
        return ""
