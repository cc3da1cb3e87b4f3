"""Lets the first post of a form through, and answers each repeat with the first one's response."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.db import Error, connection
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase

from config.forms.submissions import Outcome, Submission
from config.forms.tags import FIELD, with_new_tokens
from config.middleware import Middleware, explain
from runs.core.problems import Problem, conflict
from runs.store import outages
from runs.web.replies import is_api

logger = logging.getLogger("foldline")

_SENT_BEFORE = (
    "This form was sent before, so nothing was done this time. "
    "Open the page again to see what came of it, before you send it anew."
)


@dataclass
class _Post:
    """What is known of one request, between the middleware's two halves."""

    taken: Submission | None = None
    repeated: Outcome | None = None
    has_written: bool = False

    def watch(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        self.has_written = self.has_written or outages.is_write(sql)
        return execute(sql, *arguments)


class Once(Middleware):
    """It stands outside the session's middleware, so that a repeated sign-in gets the first one's cookies too."""

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        if request.method != "POST" or is_api(request):
            return self.get_response(request)
        post = vars(request)["form_post"] = _Post()
        with connection.execute_wrapper(post.watch):
            response = self.get_response(request)
        if post.repeated:
            return _as_response(post.repeated)
        if post.taken:
            try:
                _settle(request, response, post.taken, post.has_written)
            except (Error, Problem) as error:  # The response still holds. The token stays taken, which is safe.
                logger.warning("The outcome of a form could not be stored: %s", error)
        return response

    def process_view(self, request: HttpRequest, view: object, *arguments: object) -> HttpResponse | None:
        """Take the token. This comes before the CSRF check, which a repeat fails once the first has signed in."""
        post: _Post | None = vars(request).get("form_post")
        if post is None or getattr(view, "is_idempotent", False) or not request.POST.get(FIELD):
            return None
        submission = Submission(request)
        try:
            if submission.take():
                post.taken, post.has_written = submission, False
                outages.forget_writes()
                return None
        except Problem as problem:
            return explain(request, problem)
        outcome = submission.outcome()
        if outcome is None or not _is_for(request, outcome):
            return explain(request, conflict("sent_before", _SENT_BEFORE))
        post.repeated = outcome
        return HttpResponse()  # Replaced on the way out, where no other middleware can change its cookies.


def _settle(request: HttpRequest, response: HttpResponseBase, submission: Submission, has_written: bool) -> None:
    if not has_written or 400 <= response.status_code < 500:
        submission.release()  # A preview or a refusal did no work, so the same form may be sent again.
    elif response.status_code >= 500 or not isinstance(response, HttpResponse):
        submission.finish(None)  # It may have failed after its commit.
    else:
        before, after = _session_of(request), response.cookies.get(settings.SESSION_COOKIE_NAME)
        cookies = [cookie.OutputString() for cookie in response.cookies.values()]
        sessions = (before, before if after is None else after.value)
        headers = dict(response.items())
        submission.finish(Outcome(response.status_code, headers, cookies, response.content, sessions, request.user.pk))


def _session_of(request: HttpRequest) -> str:
    return request.COOKIES.get(settings.SESSION_COOKIE_NAME, "")


def _is_for(request: HttpRequest, outcome: Outcome) -> bool:
    """An outcome may hold a secret, so it is only for the session that asked, and only while that is signed in."""
    before, after = outcome.sessions
    return _session_of(request) in (before, after) and (before != after or request.user.pk == outcome.user)


def _as_response(outcome: Outcome) -> HttpResponse:
    response = HttpResponse(with_new_tokens(outcome.content), status=outcome.status, headers=outcome.headers)
    for cookie in outcome.cookies:
        response.cookies.load(cookie)
    return response
