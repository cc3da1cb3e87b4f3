"""The decorator that checks sign-in, membership and role for every page of a project."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.contrib.messages.storage.base import Message
from django.http import Http404, HttpRequest
from django.http.response import HttpResponseBase
from django.utils.cache import patch_vary_headers
from django.views.decorators.http import require_http_methods
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from accounts import access
from accounts.access import Principal
from accounts.models import Role

_NOT_RECORDED = "Your sign-in had ended, so what you sent was not recorded. Sign in and send it again."


class HtmxHttpRequest(HttpRequest):
    htmx: HtmxDetails  # Set by django-htmx's middleware.
    who: Principal  # Set by `page`, for the navigation bar.


Page = Callable[Concatenate[HtmxHttpRequest, Principal, ...], HttpResponseBase]
View = Callable[..., HttpResponseBase]


def page(role: str = Role.VIEWER, methods: tuple[str, ...] = ("GET", "HEAD")) -> Callable[[Page], View]:
    """Turn the `project` in the URL into the signed-in member's `Principal`, the view's second argument."""

    def decorate(view: Page) -> View:
        @require_http_methods(methods)
        @wraps(view)
        def guarded(request: HtmxHttpRequest, project: str, **arguments: Any) -> HttpResponseBase:
            if request.user.pk is None:
                return _redirect_to_login(request)
            who = access.for_member(request.user.pk, project)
            if who is None:
                raise Http404
            who.require(role)
            request.who = who
            return view(request, who, **arguments)

        return guarded

    return decorate


def idempotent(view: View) -> View:
    """Mark a view that does no work twice by itself. It is spared the two writes that a form's token costs."""
    vars(view)["is_idempotent"] = True
    return view


def _page_that_was_open(request: HtmxHttpRequest) -> str:
    """Where signing in leads back to: not the fragment that htmx asked for, nor the URL that a form posts to."""
    if request.htmx:
        return request.htmx.current_url_abs_path or ""
    referer, origin = request.headers.get("Referer", ""), f"{request.scheme}://{request.get_host()}"
    if request.method == "POST" and referer.startswith(f"{origin}/"):
        return referer.removeprefix(origin)
    return request.get_full_path()


def _redirect_to_login(request: HtmxHttpRequest) -> HttpResponseBase:
    if request.method == "POST" and Message(messages.WARNING, _NOT_RECORDED) not in messages.get_messages(request):
        messages.warning(request, _NOT_RECORDED)
    redirect = redirect_to_login(_page_that_was_open(request))
    response = HttpResponseClientRedirect(redirect.url) if request.htmx else redirect
    patch_vary_headers(response, ["HX-Request"])
    return response
