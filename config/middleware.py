"""Middleware for every request: the content security policy, host checks and error responses."""

import logging
from collections.abc import Callable
from contextlib import nullcontext

from django.core.exceptions import RequestDataTooBig
from django.db import DatabaseError, InterfaceError
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.template.loader import render_to_string
from django_htmx.middleware import HtmxDetails

from config import host_checks
from runs.core import limits
from runs.core.problems import Problem, too_large, unavailable
from runs.store import outages
from runs.store.database import is_outage
from runs.web.replies import is_api, problem_reply

logger = logging.getLogger("foldline")

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class Middleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response


class ContentSecurityPolicy(Middleware):
    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        response = self.get_response(request)
        response.headers.setdefault("Content-Security-Policy", POLICY)
        response.headers.setdefault("Cache-Control", "no-store")
        return response


class HostCheck(Middleware):
    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.path_info == "/healthz":  # Probes use whatever host name the platform gave the server.
            request.META["HTTP_HOST"] = "localhost"
        try:
            host_checks.check(request)
        except Problem as problem:
            return explain(request, problem)
        return self.get_response(request)


class Problems(Middleware):
    """Shows a `Problem` as a page to people, and as an RFC 9457 document to programs."""

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        with nullcontext() if request.method in ("GET", "HEAD") else outages.watching_writes():
            response = self.get_response(request)
        if response.status_code == 405 and is_api(request):
            allowed = response.headers.get("Allow", "")
            response = explain(request, Problem("method_not_allowed", f"This route takes {allowed}.", status=405))
            response.headers["Allow"] = allowed
        return response

    def process_view(self, request: HttpRequest, *view: object) -> HttpResponse | None:
        """Reject a large form from a signed-out user. The CSRF check would read it whole before any sign-in check."""
        length = request.headers.get("Content-Length", "")
        if is_api(request) or not length.isdecimal() or int(length) <= limits.MIB or request.user.is_authenticated:
            return None
        return explain(request, too_large("Sign in first, then send this again."))

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, RequestDataTooBig):
            error = too_large(limits.REQUEST_TOO_LARGE)
        elif isinstance(error, DatabaseError | InterfaceError) and is_outage(error):
            logger.warning("Storage is not available: %s", error)
            error = unavailable()
        return explain(request, error) if isinstance(error, Problem) else None


def explain(request: HttpRequest, problem: Problem) -> HttpResponse:
    problem = outages.truthful(problem)
    if is_api(request):
        return problem_reply(problem)
    template = "problem_fragment.html" if HtmxDetails(request) else "problem.html"  # `request.htmx` may not be set yet.
    # Rendered without the request: the navigation would need the database, which may be what failed.
    html = render_to_string(template, {"problem": problem})
    return HttpResponse(html, status=problem.status, headers={"Vary": "HX-Request"})
