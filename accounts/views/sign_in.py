"""The sign-in page."""

from allauth.account import views
from django.contrib.auth import logout
from django.http import HttpRequest, HttpResponse

from accounts.models import User


def login(request: HttpRequest) -> HttpResponse:
    """allauth sends whoever is signed in to the runs. Someone who is in no project has none, and needs the form."""
    if isinstance(request.user, User) and not request.user.memberships.exists():
        logout(request)
    response: HttpResponse = views.login(request)
    return response
