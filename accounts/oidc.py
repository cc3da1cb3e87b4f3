"""Single sign-on through one OpenID Connect provider. Imported only when one is configured."""

import logging
from collections.abc import Callable
from typing import Any

import requests
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.models import SocialAccount, SocialLogin
from allauth.socialaccount.providers.openid_connect import views
from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import re_path
from django.views.decorators.http import require_POST

from accounts import services
from accounts.models import User

logger = logging.getLogger("foldline")

Claims = dict[str, Any]


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]
    def pre_social_login(self, request: HttpRequest, sociallogin: SocialLogin) -> None:
        """Match the user by name at the first sign-in, and by the provider's own id from then on."""
        sociallogin.state["process"] = "login"
        if sociallogin.is_existing:
            return
        user = _user_from_claims(_claims_of(sociallogin.account))
        if SocialAccount.objects.filter(user=user).exists():
            raise PermissionDenied(
                f"{user.username} belongs to another account at your provider. "
                f"Whoever runs this server can undo that with: foldline user reset {user.username}"
            )
        with transaction.atomic():
            sociallogin.connect(request, user)
            services.log_user_change(user, f"user:{user.username}", "user.linked")

    def on_authentication_error(self, request: HttpRequest, provider: object, **details: Any) -> None:
        if isinstance(cause := details.get("exception"), PermissionDenied) and cause.args:
            raise cause  # One of this module's errors, which says more than allauth's would.
        logger.warning("Single sign-on failed: %s (%s)", details.get("error"), type(cause).__name__)
        raise ImmediateHttpResponse(_failed(request, 401))


def _claims_of(account: SocialAccount) -> list[Claims]:
    """What userinfo and the ID token say of this person. allauth has checked the token, but reads only userinfo."""
    sources = (account.extra_data.get(name) or {} for name in ("userinfo", "id_token"))
    return [claims for claims in sources if str(claims.get("sub")) == account.uid]


def _is_verified(email: str, sources: list[Claims]) -> bool:
    """Whether the provider vouches for this very address. Entra ID says so with `xms_edov`, in the ID token only."""
    about = [claims for claims in sources if str(claims.get("email")).lower() == email.lower()]
    said = [claims.get("email_verified", claims.get("xms_edov")) for claims in about]
    return next((word for word in said if word is not None), False) in (True, "true")


def _user_from_claims(sources: list[Claims]) -> User:
    claim = settings.FOLDLINE_OIDC_CLAIM
    name: str | None = next((claims[claim] for claims in sources if isinstance(claims.get(claim), str)), None)
    if name is None:
        raise PermissionDenied(f"Your provider sent no {claim!r}. Set FOLDLINE_OIDC_CLAIM to a claim that it sends.")
    if claim == "email" and not _is_verified(name, sources):
        raise PermissionDenied(
            f"Your provider has not verified {name}. Verify it there, or set FOLDLINE_OIDC_CLAIM. "
            "With Microsoft Entra ID, add the optional claim xms_edov to the ID token."
        )
    user = services.find_user(name)
    if user is None:
        raise PermissionDenied(f"There is no user named {name} here. Ask an admin to add you under that name.")
    return user


def _failed(request: HttpRequest, status: int) -> HttpResponse:
    return render(request, "socialaccount/failed.html", status=status)


def _call_provider(view: Callable[..., HttpResponse], request: HttpRequest, provider_id: str) -> HttpResponse:
    try:
        return view(request, provider_id)
    except (requests.RequestException, KeyError) as error:
        logger.warning("The provider at FOLDLINE_OIDC_ISSUER did not answer as one: %r", error)
        return _failed(request, 502)


@require_POST
def begin(request: HttpRequest, provider_id: str) -> HttpResponse:
    """Send the user to the provider with a page. After a redirect, `form-action` would have to allow every hop."""
    response = _call_provider(views.login, request, provider_id)
    if url := response.headers.get("Location"):
        response = render(request, "socialaccount/leaving.html", {"url": url})
        response.headers["Refresh"] = f"0; url={url}"
    return response


def finish(request: HttpRequest, provider_id: str) -> HttpResponse:
    return _call_provider(views.callback, request, provider_id)


urlpatterns = [
    re_path(r"^(?P<provider_id>oidc)/login/$", begin, name="openid_connect_login"),
    re_path(r"^(?P<provider_id>oidc)/callback/$", finish, name="openid_connect_callback"),
]
