"""The pages behind one-time links."""

from allauth.account.utils import perform_login
from allauth.core import ratelimit
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from accounts import one_time_links
from accounts.forms import FirstAdminForm, PasswordForm, errors_on
from accounts.models import Ticket, User
from accounts.services import DEFAULT_PROJECT


@require_http_methods(["GET", "HEAD", "POST"])
def follow(request: HttpRequest, token: str) -> HttpResponse:
    try:
        ticket = one_time_links.find(token)
        if ticket is None:
            raise one_time_links.AlreadyUsed
        return _sign_in(request, ticket) if ticket.purpose == Ticket.Purpose.SIGN_IN else _form(request, ticket)
    except one_time_links.AlreadyUsed:
        return render(request, "account/link_spent.html", {"has_admin": one_time_links.has_admin()}, status=410)


def no_password(request: HttpRequest) -> HttpResponse:
    """Deny setting a first password. allauth sends a single sign-on user here who asks to change theirs."""
    raise PermissionDenied("Only a link from an admin can give an account its first password.")


def _sign_in(request: HttpRequest, ticket: Ticket) -> HttpResponse:
    if request.method == "HEAD":  # A link preview must not use it up.
        return HttpResponse()
    assert ticket.user
    one_time_links.use(ticket)
    return _perform_login(request, ticket.user, reverse("runs", args=[DEFAULT_PROJECT]))


def _form(request: HttpRequest, ticket: Ticket) -> HttpResponse:
    form = (PasswordForm if ticket.user else FirstAdminForm)(request.POST if request.method == "POST" else None)
    if form.is_valid():
        password = form.cleaned_data["password1"]
        with errors_on(form):
            if ticket.user:
                user = one_time_links.set_password(ticket, password)
                _lift_lock_out(request, user)
            else:
                user = one_time_links.create_first_admin(ticket, form.cleaned_data["username"], password)
            return _perform_login(request, user, reverse("home"))
    return render(request, "account/link.html", {"form": form, "owner": ticket.user})


def _lift_lock_out(request: HttpRequest, user: User) -> None:
    """Forget the wrong passwords and codes. The keys are those of our adapter, and of allauth 65's code form."""
    for key in (user.username.lower(), f"mfa-auth-user-{user.pk}"):
        ratelimit.clear(request, action="login_failed", key=key)


def _perform_login(request: HttpRequest, user: User, url: str) -> HttpResponse:
    """Sign in through allauth, which still asks for the second factor of a user who has one."""
    response: HttpResponse = perform_login(request, user, redirect_url=url)
    return response
