"""The settings pages for keys, members and projects."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import F, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from accounts import access, one_time_links, services
from accounts.access import Principal
from accounts.decorators import page
from accounts.forms import KeyForm, MemberForm, NameForm, RoleForm, errors_on
from accounts.models import Key, Membership, Role, User

WITH_FORM = ("GET", "HEAD", "POST")


@page()
def index(request: HttpRequest, who: Principal) -> HttpResponse:
    return redirect("keys", who.project.name)


@page(methods=WITH_FORM)
def keys(request: HttpRequest, who: Principal) -> HttpResponse:
    form, made = KeyForm(request.POST or None, is_admin=who.is_admin), {}
    if form.is_valid():
        with errors_on(form):
            name, user = form.cleaned_data["name"], who.user if form.cleaned_data["kind"] == "personal" else None
            token = services.add_key(project=who.project, name=name, user=user, expires_at=form.expires_at(), by=who.by)
            # Shown in this response and not after a redirect, so that the token is never kept in the session.
            form, made = KeyForm(None, is_admin=who.is_admin), {"name": name, "token": token}
    listed = _keys_of(who).select_related("user").order_by(F("revoked_at").desc(nulls_first=True), "-pk")
    return render(request, "settings/keys.html", {"form": form, "made": made, "keys": listed})


@page(methods=("POST",))
def revoke_key(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    if not services.NAME.fullmatch(name):
        raise Http404
    services.revoke_key(key=get_object_or_404(_keys_of(who), name=name), by=who.by)
    messages.success(request, f"Revoked {name}.")
    return redirect("keys", who.project.name)


def _keys_of(who: Principal) -> QuerySet[Key]:
    return who.project.keys.all() if who.is_admin else who.project.keys.filter(user=who.user)


@page(Role.ADMIN, WITH_FORM)
def members(request: HttpRequest, who: Principal) -> HttpResponse:
    form = MemberForm(request.POST or None)
    if form.is_valid():
        with errors_on(form):
            is_new = not form.cleaned_data.pop("existing")
            user = services.add_member(project=who.project, by=who.by, **form.cleaned_data).user
            if is_new:
                return _show_link(request, who, user)
            messages.success(request, f"Added {user.username}, who signs in as before.")
            return redirect("members", who.project.name)
    return _members_page(request, who, form=form)


@page(Role.ADMIN, ("POST",))
def change_member(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    form = RoleForm(request.POST)
    with _flash_outcome(request, f"Saved {name}."):
        if not form.is_valid():
            raise ValidationError(["Nothing was saved.", *map(str, form.errors.get("groups", ["Choose a role."]))])
        services.change_member(project=who.project, name=name, by=who.by, **form.cleaned_data)
    return _redirect_after_change(who)


@page(Role.ADMIN, ("POST",))
def remove_member(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    with _flash_outcome(request, f"Removed {name}, and revoked their keys in this project."):
        services.remove_member(project=who.project, name=name, by=who.by)
    return _redirect_after_change(who)


@page(Role.ADMIN, ("POST",))
def password_link(request: HttpRequest, who: Principal, name: str) -> HttpResponse:
    user = get_object_or_404(Membership, project=who.project, user=services.find_user(name)).user
    if not access.may_reset(_person(who), user):
        raise PermissionDenied(
            f"{user.username}'s account is not this project's alone. "
            f"Whoever runs the server can make the link with: foldline user reset {user.username}"
        )
    return _show_link(request, who, user)


def _show_link(request: HttpRequest, who: Principal, user: User) -> HttpResponse:
    is_public = bool(settings.CSRF_TRUSTED_ORIGINS)  # Without FOLDLINE_URL, use the URL that this admin came by.
    base_url = settings.FOLDLINE_URL if is_public else request.build_absolute_uri("/").rstrip("/")
    link = base_url + one_time_links.for_password(user, who.by, issuer=who.user)
    return _members_page(request, who, form=MemberForm(), link=link, invited=user)


def _members_page(request: HttpRequest, who: Principal, **context: Any) -> HttpResponse:
    listed = who.project.memberships.select_related("user").order_by("user__username")
    return render(request, "settings/members.html", {"members": listed, "roles": Role.choices, **context})


def _redirect_after_change(who: Principal) -> HttpResponse:
    """Redirect to the members page, or home if the admin has just demoted or removed themselves."""
    now = access.for_member(_person(who).pk, who.project.name)
    return redirect("members", who.project.name) if now and now.is_admin else redirect("home")


@page(Role.ADMIN, WITH_FORM)
def projects(request: HttpRequest, who: Principal) -> HttpResponse:
    form = NameForm(request.POST or None)
    if form.is_valid():
        with errors_on(form):
            project = services.add_project(name=form.cleaned_data["name"], admin=_person(who), by=who.by)
            messages.success(request, f"Created {project.name}, with you as its admin. Its agents need a key.")
            return redirect("keys", project.name)
    mine = _person(who).memberships.select_related("project").order_by("project__name")
    return render(request, "settings/projects.html", {"form": form, "memberships": mine})


def _person(who: Principal) -> User:
    assert who.user
    return who.user


@contextmanager
def _flash_outcome(request: HttpRequest, success: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        messages.error(request, " ".join(error.messages))
    else:
        messages.success(request, success)
