"""Changes to projects, members and keys. Each is written to the project log."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from allauth.mfa.models import Authenticator
from django.apps import apps
from django.core.exceptions import ValidationError
from django.db import transaction
from django.dispatch import Signal

from accounts import clock
from accounts.access import projects_of, token_hash
from accounts.models import Key, Membership, Project, Role, Ticket, User

DEFAULT_PROJECT = "default"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,63}")

# Sent inside the transaction, with `project`, `by`, `type` and `data`.
changed = Signal()


def log_change(project: Project, by: str, type: str, **data: Any) -> None:
    """Log a change. Once it commits, the project's open sockets and long polls check their access again."""
    changed.send(None, project=project, by=by, type=type, data=data)


@transaction.atomic
def log_user_change(user: User, by: str, type: str) -> None:
    for project in projects_of(user):
        log_change(project, by, type, user=user.username)


def check_name(name: str, of: str) -> str:
    if not NAME.fullmatch(name):
        raise ValidationError(
            f"{name[:70]!r} cannot name a {of}. Use up to 64 letters, digits and . _ @ + -, "
            "starting with a letter or a digit."
        )
    return name


def find_user(name: str) -> User | None:
    return User.objects.filter(username__iexact=name).first() if NAME.fullmatch(name) else None


def lock(project: Project) -> None:
    """Allow one change to a project's access at a time. Otherwise two admins could each remove the other."""
    Project.objects.select_for_update(no_key=True).get(pk=project.pk)


def ensure_project(name: str) -> Project:
    """The project, made if it is new. A name that differs from another's only in case is taken for a slip."""
    alike = list(Project.objects.filter(name__iexact=check_name(name, "project")))
    if alike and name not in [project.name for project in alike]:
        raise ValidationError(
            f"There is a project {alike[0].name}. Use that name, or one that differs by more than case."
        )
    return Project.objects.get_or_create(name=name)[0]


@transaction.atomic
def add_project(*, name: str, admin: User, by: str) -> Project:
    project, is_new = Project.objects.get_or_create(name__iexact=check_name(name, "project"), defaults={"name": name})
    if not is_new:
        raise ValidationError(f"The name {name} is taken. Choose another.")
    log_change(project, by, "created")
    add_member(project=project, name=admin.username, role=Role.ADMIN, by=by)
    return project


@transaction.atomic
def add_member(
    *, project: Project, name: str, role: str, by: str, groups: Sequence[str] = (), password: str | None = None
) -> Membership:
    """Add a user to a project. `password` is for a user who does not exist yet."""
    lock(project)
    user = find_user(check_name(name, "user"))
    if user is None:
        user = User.objects.create_user(name, password=password, home=project)
    elif project.memberships.filter(user=user).exists():
        raise ValidationError(f"{user.username} is already a member of {project.name}.")
    member = Membership.objects.create(project=project, user=user, role=role, groups=_group_names(groups))
    log_change(project, by, "member.added", user=user.username, role=role, groups=member.groups)
    return member


@transaction.atomic
def change_member(*, project: Project, name: str, role: str, groups: Sequence[str], by: str) -> None:
    lock(project)
    member = membership(project, name)
    if role != Role.ADMIN:
        _require_another_admin(member)
    before = {"role": member.role, "groups": member.groups}
    after = {"role": role, "groups": _group_names(groups)}
    if after != before:
        Membership.objects.filter(pk=member.pk).update(**after)
        log_change(project, by, "member.changed", user=member.user.username, **after, before=before)


@transaction.atomic
def remove_member(*, project: Project, name: str, by: str) -> None:
    """Remove a member and revoke their personal keys, so that adding them again does not revive an old key."""
    lock(project)
    member = membership(project, name)
    _require_another_admin(member)
    for key in project.keys.filter(user=member.user, revoked_at=None):
        revoke_key(key=key, by=by)
    member.delete()
    log_change(project, by, "member.removed", user=member.user.username)


def membership(project: Project, name: str) -> Membership:
    member = project.memberships.select_related("user").filter(user=find_user(name)).first()
    if member is None:
        raise ValidationError(f"{name[:70]!r} is not a member of {project.name}.")
    return member


def _group_names(groups: Sequence[str]) -> list[str]:
    return sorted({check_name(group, "group") for group in groups})


def _require_another_admin(leaving: Membership) -> None:
    admins = leaving.project.memberships.filter(role=Role.ADMIN, user__is_active=True)
    if list(admins) == [leaving]:
        raise ValidationError(
            f"{leaving.user.username} is the only admin of {leaving.project.name}. Make someone else an admin first."
        )


@transaction.atomic
def set_active(*, user: User, is_active: bool, by: str) -> None:
    """A disabled user cannot sign in, and their sessions and personal keys stop working."""
    if user.is_active == is_active:
        return
    for member in user.memberships.order_by("project"):
        lock(member.project)
        _require_another_admin(member)
    user.is_active = is_active
    user.save(update_fields=["is_active"])
    log_user_change(user, by, "user.enabled" if is_active else "user.disabled")


@transaction.atomic
def set_password(*, user: User, password: str, by: str) -> None:
    """Set the password, which ends the user's other sessions and any link that was made for them."""
    user.set_password(password)
    user.save(update_fields=["password"])
    Ticket.objects.filter(user=user).delete()
    log_user_change(user, by, "user.password_set")


@transaction.atomic
def reset(*, user: User, second_factor: bool, by: str) -> None:
    """End the user's sessions, and clear their password and their link to the single sign-on provider."""
    user.set_unusable_password()
    user.save(update_fields=["password"])
    if apps.is_installed("allauth.socialaccount"):
        user.socialaccount_set.all().delete()  # type: ignore[attr-defined]
    log_user_change(user, by, "user.reset")
    if second_factor and Authenticator.objects.filter(user=user).delete()[0]:
        log_user_change(user, by, "user.second_factor_removed")


@transaction.atomic
def add_key(
    *, project: Project, name: str, by: str, user: User | None = None, expires_at: datetime | None = None
) -> str:
    """Create a key and return its token, which is not stored and cannot be shown again."""
    lock(project)
    if project.keys.filter(name__iexact=check_name(name, "key")).exists():
        raise ValidationError(f"{project.name} has had a key named {name}. Names are never reused: choose another.")
    if user and not project.memberships.filter(user=user).exists():
        raise ValidationError(f"{user.username} is not a member of {project.name}. Add them first.")
    token = f"fl_{secrets.token_urlsafe(32)}"
    project.keys.create(name=name, user=user, hash=token_hash(token), hint=token[-4:], expires_at=expires_at)
    owner = user.username if user else None
    log_change(project, by, "key.added", key=name, user=owner, expires_at=expires_at and expires_at.isoformat())
    return token


@transaction.atomic
def revoke_key(*, key: Key, by: str) -> None:
    lock(key.project)
    if Key.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=clock.now()):
        log_change(key.project, by, "key.revoked", key=key.name)
