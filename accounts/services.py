"""Changes to projects, members and keys. Each is announced, so that it lands in the project's own log."""

import re
import secrets
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.dispatch import Signal

from accounts.access import token_hash
from accounts.models import Membership, Project, User

DEFAULT_PROJECT = "default"
NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@+-]{0,63}")

# Sent inside the transaction, with `project`, `by`, `type` and `data`.
changed = Signal()


def announce(project: Project, by: str, type: str, **data: Any) -> None:
    changed.send(None, project=project, by=by, type=type, data=data)


def check_name(name: str, of: str) -> str:
    if not NAME.fullmatch(name):
        raise ValidationError(
            f"{name[:70]!r} cannot name a {of}. Use up to 64 letters, digits and . _ @ + -, "
            "starting with a letter or a digit."
        )
    return name


def ensure_project(name: str) -> Project:
    return Project.objects.get_or_create(name=check_name(name, "project"))[0]


@transaction.atomic
def add_member(
    *, project: Project, name: str, role: str, by: str, groups: Sequence[str] = (), password: str | None = None
) -> Membership:
    """Add a user to a project. `password` is for a user who does not exist yet."""
    user = User.objects.filter(username__iexact=check_name(name, "user")).first()
    if user is None:
        user = User.objects.create_user(name, password=password)
    elif project.memberships.filter(user=user).exists():
        raise ValidationError(f"{user.username} is already a member of {project.name}.")
    names = sorted({check_name(group, "group") for group in groups})
    member = Membership.objects.create(project=project, user=user, role=role, groups=names)
    announce(project, by, "member.added", user=user.username, role=role, groups=names)
    return member


@transaction.atomic
def add_key(
    *, project: Project, name: str, by: str, user: User | None = None, expires_at: datetime | None = None
) -> str:
    """Give the new key's token, which is not stored and cannot be shown again."""
    if project.keys.filter(name__iexact=check_name(name, "key")).exists():
        raise ValidationError(f"{project.name} has had a key named {name}. Names are never reused: choose another.")
    if user and not project.memberships.filter(user=user).exists():
        raise ValidationError(f"{user.username} is not a member of {project.name}. Add them first.")
    token = f"fl_{secrets.token_urlsafe(32)}"
    project.keys.create(name=name, user=user, hash=token_hash(token), hint=token[-4:], expires_at=expires_at)
    owner = user.username if user else None
    announce(project, by, "key.added", key=name, user=owner, expires_at=expires_at and expires_at.isoformat())
    return token
