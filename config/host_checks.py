"""Checks a request's host and proxy headers against the settings. Each error names the setting to fix."""

from django.conf import settings
from django.core.exceptions import DisallowedHost
from django.http import HttpRequest

from runs.core.problems import Problem, forbidden
from runs.web.host_errors import bad_host, bad_origin
from runs.web.replies import is_api


def allow_listening_host(host: str, port: int) -> None:
    """Allow the host that the server listens on, and make it the public URL unless FOLDLINE_URL is set."""
    everywhere = host in ("0.0.0.0", "::")
    shown = "127.0.0.1" if everywhere else f"[{host}]" if ":" in host else host
    # On every interface and with no public URL, the server's host names are unknown, so all are allowed.
    settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "*" if everywhere and not settings.FOLDLINE_URL else shown]
    settings.FOLDLINE_URL = settings.FOLDLINE_URL or f"http://{shown}:{port}"


def check(request: HttpRequest) -> None:
    try:
        request.get_host()
    except DisallowedHost:
        raise bad_host(request.headers.get("Host", "")) from None
    _check_proxy(request)
    if request.path_info.startswith("/ws/"):
        detail = "This URL is a WebSocket. A proxy must pass the Upgrade and Connection headers on, in HTTP/1.1."
        raise Problem("upgrade_required", detail, status=426)


def _check_proxy(request: HttpRequest) -> None:
    forwarded_for = request.headers.get("X-Forwarded-For")
    if forwarded_for and forwarded_for.count(",") + 1 < settings.ALLAUTH_TRUSTED_PROXY_COUNT:
        detail = "X-Forwarded-For names fewer IP addresses than FOLDLINE_PROXIES says there are proxies. Lower that."
        raise Problem("bad_proxy", detail, status=400)
    if settings.SECURE_SSL_REDIRECT and not is_api(request):
        # Without the header, assume FOLDLINE_URL's scheme. With "http" in it, Django would redirect for ever.
        request.META.setdefault("HTTP_X_FORWARDED_PROTO", "https")
        if not request.is_secure():
            detail = (
                f"FOLDLINE_URL is {settings.FOLDLINE_URL}, but the proxy says that this request did not use HTTPS. "
                "Open that URL. If you did, have the proxy send X-Forwarded-Proto: https."
            )
            raise Problem("bad_proxy", detail, status=400)


def csrf_problem(request: HttpRequest, reason: str) -> Problem:
    if reason.startswith("Origin"):
        return bad_origin(request.headers["Origin"])
    detail = "This form has expired, or its cookie did not come with it, so nothing was recorded. "
    detail += "Go back, reload the page and try again."
    if settings.CSRF_COOKIE_NAME not in request.COOKIES:
        detail += " Cookies are only sent to the host in FOLDLINE_URL, so check that it is the one you opened."
    return forbidden("csrf", detail)
