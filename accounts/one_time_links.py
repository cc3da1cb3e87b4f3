"""One-time links: to create the first admin, to set a password, or to enter the demo."""

import secrets
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction

from accounts import clock, services
from accounts.access import may_reset, token_hash
from accounts.models import Membership, Role, Ticket, User

LIFETIME = timedelta(days=1)


class AlreadyUsed(Exception):
    """Someone else used the link first."""


def issue(purpose: str, user: User | None = None, issuer: User | None = None) -> str:
    """Create a link and return its path, which goes after the public URL."""
    token, expires_at = secrets.token_urlsafe(32), clock.now() + LIFETIME
    Ticket.objects.create(hash=token_hash(token), purpose=purpose, user=user, issuer=issuer, expires_at=expires_at)
    return f"/accounts/link/{token}/"


def has_admin() -> bool:
    return Membership.objects.filter(role=Role.ADMIN, user__is_active=True).exists()


def for_first_admin() -> str | None:
    return None if has_admin() else issue(Ticket.Purpose.FIRST_ADMIN)


@transaction.atomic
def for_password(user: User, by: str, issuer: User | None = None) -> str:
    """Create a password link that replaces any earlier one, and return its path."""
    Ticket.objects.filter(user=user, purpose=Ticket.Purpose.SET_PASSWORD).delete()
    services.log_user_change(user, by, "user.link_issued")
    return issue(Ticket.Purpose.SET_PASSWORD, user, issuer)


def find(token: str) -> Ticket | None:
    ticket = Ticket.objects.filter(hash=token_hash(token), expires_at__gt=clock.now()).first()
    return ticket if ticket and _is_valid(ticket) else None


def _is_valid(ticket: Ticket) -> bool:
    if ticket.user is None:
        return not has_admin()
    # Checked again here: since the link was made, its user may have joined a project that is not the issuer's.
    return ticket.user.is_active and (ticket.issuer is None or may_reset(ticket.issuer, ticket.user))


def use(ticket: Ticket) -> None:
    if not Ticket.objects.filter(pk=ticket.pk).delete()[0]:
        raise AlreadyUsed


@transaction.atomic
def create_first_admin(ticket: Ticket, name: str, password: str) -> User:
    project = services.ensure_project(services.DEFAULT_PROJECT)
    services.lock(project)
    if has_admin():  # Each start prints a link, so there may be several.
        raise AlreadyUsed
    if services.find_user(name):
        raise ValidationError(f"There is a user named {name} already. Choose another name.")
    Ticket.objects.filter(purpose=ticket.purpose).delete()
    return services.add_member(project=project, name=name, role=Role.ADMIN, password=password, by=f"user:{name}").user


@transaction.atomic
def set_password(ticket: Ticket, password: str) -> User:
    assert ticket.user
    use(ticket)
    services.set_password(user=ticket.user, password=password, by=f"user:{ticket.user.username}")
    return ticket.user
