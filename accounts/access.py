"""Resolves a key or a user to a `Principal`, and checks its permissions."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

from django.core.exceptions import PermissionDenied

from accounts.models import Key, Project, Role, User

_RANKS = {role: rank for rank, role in enumerate(Role.values)}
# Raw SQL, since every request runs one or both. With Django 5.2's ORM a one-event append takes 28% more CPU, and a
# read with a personal key 70% more.
_KEY_AND_PROJECT = """SELECT accounts_key.*, project.name AS project_name FROM accounts_key
    JOIN accounts_project project ON project.id = project_id WHERE hash = %s"""
_MEMBER = """SELECT person.*, member.project_id, member.role, member.groups AS group_names
    FROM accounts_user person JOIN accounts_membership member ON member.user_id = person.id
    JOIN accounts_project project ON project.id = member.project_id
    WHERE person.id = %s AND person.is_active AND project.name = %s"""


@dataclass(frozen=True)
class Principal:
    """A person or a runtime, inside one project."""

    project: Project
    by: str  # How the log names them: `user:NAME` or `key:NAME`.
    role: str | None = None  # None for a runtime.
    user: User | None = None
    groups: tuple[str, ...] = ()
    key: Key | None = None
    # What other apps have looked up about them. Like the role, it is read anew for each request.
    known: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def has(self, role: str) -> bool:
        return self.role is not None and _RANKS[self.role] >= _RANKS[role]

    @property
    def is_runtime(self) -> bool:
        return self.role is None

    @property
    def can_decide(self) -> bool:
        return self.has(Role.APPROVER)

    @property
    def can_write(self) -> bool:
        """Everyone but a viewer may append, import, fork and ask for approval."""
        return self.is_runtime or self.can_decide

    @property
    def is_admin(self) -> bool:
        return self.has(Role.ADMIN)

    def require(self, role: str) -> None:
        if self.is_runtime:
            raise PermissionDenied(f"A runtime key cannot do this. It takes a person with the {role} role.")
        if not self.has(role):
            raise PermissionDenied(f"This takes the {role} role, and yours is {self.role}. Ask an admin.")

    def require_write(self) -> None:
        if not self.can_write:
            raise PermissionDenied("A viewer can only read and export. Use a runtime key, or ask an admin.")


def token_hash(token: str) -> str:
    """Plain SHA-256. Tokens are 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def for_token(token: str) -> Principal | None:
    key = next(iter(Key.objects.raw(_KEY_AND_PROJECT, [token_hash(token)])), None)
    if key is None or key.status != "active":
        return None
    key.project = _project(key.project_id, vars(key)["project_name"])
    if key.user_id is None:
        return Principal(key.project, f"key:{key.name}", key=key)
    return for_member(key.user_id, key.project.name, key)


def for_member(user_id: int, project: str, key: Key | None = None) -> Principal | None:
    user = None if "\0" in project else next(iter(User.objects.raw(_MEMBER, [user_id, project])), None)
    if user is None:
        return None
    member = vars(user)
    groups = tuple(json.loads(member["group_names"]))
    return Principal(
        _project(member["project_id"], project), f"user:{user.username}", member["role"], user, groups, key
    )


def _project(pk: int, name: str) -> Project:
    return Project.from_db("default", ("id", "name"), (pk, name))


def projects_of(user: User) -> list[Project]:
    return list(Project.objects.filter(memberships__user=user).order_by("pk"))


def may_reset(admin: User, user: User) -> bool:
    """Whether `admin` administers all of `user`'s projects. A password link takes that, since it opens them all."""
    own = admin.memberships.filter(role=Role.ADMIN, user__is_active=True).values_list("project", flat=True)
    return {user.home_id, *user.memberships.values_list("project", flat=True)} <= set(own)
