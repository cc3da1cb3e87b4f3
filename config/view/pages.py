"""How the pages of `foldline view` differ from a server's: its sign-in, and its list of runs."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts.models import Project
from accounts.views import links
from config.view import browser, progress
from runs.core.run_filters import RunFilters
from runs.models import Run
from runs.selectors import run_list
from runs.store import database

_MOST_FILES = 50

landing = "/"  # Where the link leads. The command sets it.


def sign_in(request: HttpRequest, token: str) -> HttpResponse:
    with database.write_transaction():  # Queues it with the imports.
        response = links.follow(request, token)
    if request.user.is_authenticated:  # Also for a used link, in the browser that used it.
        return redirect(landing)
    return signed_out(request, status=410) if response.status_code == 410 else response


def open_for_owner(request: HttpRequest) -> HttpResponse:
    is_local = request.META.get("REMOTE_ADDR") == browser.HOST  # Another loopback address could reuse the port.
    link = browser.link_for(int(request.META["REMOTE_PORT"])) if is_local else None
    return redirect(link) if link else signed_out(request)


def signed_out(request: HttpRequest, status: int = 403) -> HttpResponse:
    return render(request, "account/view_link.html", status=status)


def context(request: HttpRequest) -> dict[str, Any]:
    """What the run list says about the files."""
    if not hasattr(request, "who"):
        return {}
    known = progress.current
    refusals, warnings = list(known.refusals.items()), list(known.warnings.items())
    return {
        "viewing": {
            "places": known.places,
            "loading": known.loading,
            "trouble": known.trouble,
            "refused": len(refusals),
            "warned": len(warnings),
            "notes": [*((file, [reason]) for file, reason in refusals[:_MOST_FILES]), *warnings[:_MOST_FILES]],
            "is_cut": max(len(refusals), len(warnings)) > _MOST_FILES,
        }
    }


def newest_first(project: Project, filters: RunFilters, before: int, limit: int) -> run_list.RunPage:
    """A page of runs by their last activity. In order of arrival, the oldest file's would be on top.

    `before` is how many runs the earlier pages hold.
    """

    def recency(row: tuple[int, str, int]) -> tuple[float, float, int]:
        pk, slug, last_time = row
        # A log with no times gets those of its import, so its file's time is the better guide.
        modified = progress.current.modified.get(slug, last_time / 1e6)
        return min(last_time / 1e6, modified), modified, pk

    filters = run_list.look(project, filters)
    matching = run_list.matching(project, filters).filter(run_list.named(filters.q))
    rows = sorted(matching.values_list("pk", "slug", "last_time"), key=recency, reverse=True)
    start = 0 if before == run_list.NEWEST else before
    ids = [pk for pk, _, _ in rows[start : start + limit]]
    runs = Run.objects.in_bulk(ids)
    following = start + limit if rows[start + limit :] else None
    return run_list.RunPage([runs[pk] for pk in ids if pk in runs], following, filters.looked)
