"""Views that belong to no app: the home page, the health check and Django's error handlers."""

import sys

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_safe
from django_htmx.middleware import HtmxDetails

from accounts.access import Principal, projects_of
from accounts.decorators import page
from accounts.models import Project, User
from config import host_checks, jobs, metrics
from config.middleware import explain
from runs.core.problems import Problem, forbidden, not_found, unavailable
from runs.store.database import is_outage
from runs.web.replies import is_api, reply


@require_safe
@login_required
def home(request: HttpRequest) -> HttpResponse:
    assert isinstance(request.user, User)
    projects = projects_of(request.user)
    if not projects:
        return render(request, "account/no_project.html", status=403)
    return redirect("runs", project=projects[0].name)


@require_safe
def health(request: HttpRequest) -> HttpResponse:
    Project.objects.exists()  # Raises if the database is not available.
    if stuck := jobs.stuck() or metrics.stuck_workers():
        raise Problem("job_stuck", f"Background work is stuck: {', '.join(stuck)}. Restart this server.", status=503)
    return reply({"status": "ok"})


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    return explain(request, Problem("bad_request", "The request could not be read.", status=400))


def permission_denied(request: HttpRequest, exception: Exception) -> HttpResponse:
    return explain(request, forbidden("forbidden", str(exception) or "You may not do this."))


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    return explain(request, host_checks.csrf_problem(request, reason))


def too_many_requests(request: HttpRequest) -> HttpResponse:
    response = explain(request, Problem("rate_limited", "Too many attempts. Try again in a minute.", status=429))
    response.headers["Retry-After"] = "60"
    return response


def page_not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    user = None if is_api(request) or HtmxDetails(request) else getattr(request, "user", None)
    if isinstance(user, User) and not projects_of(user):  # Just removed, and on a page that was theirs.
        return render(request, "account/no_project.html", status=404)
    return explain(request, not_found("There is nothing at this URL, or it is in a project that is not yours."))


def server_error(request: HttpRequest) -> HttpResponse:
    if isinstance(error := sys.exception(), Exception) and is_outage(error):  # In a middleware, such as the sessions'.
        return explain(request, unavailable())
    return explain(request, Problem("internal", "The server failed. Its log has the cause.", status=500))


@page()
def pending_count(request: HttpRequest, who: Principal) -> HttpResponse:
    return render(request, "parts/pending.html")
