"""Links that work once: to create the first admin, to set a password, or to enter the demo."""

import secrets
from datetime import timedelta

from django.utils import timezone

from accounts.access import token_hash
from accounts.models import Membership, Role, Ticket, User

LIFETIME = timedelta(days=1)


def issue(purpose: str, user: User | None = None) -> str:
    """Give the link's path, to go after the public address."""
    token = secrets.token_urlsafe(32)
    Ticket.objects.create(hash=token_hash(token), purpose=purpose, user=user, expires_at=timezone.now() + LIFETIME)
    return f"/accounts/link/{token}/"


def has_admin() -> bool:
    return Membership.objects.filter(role=Role.ADMIN, user__is_active=True).exists()


def for_first_admin() -> str | None:
    return None if has_admin() else issue(Ticket.Purpose.FIRST_ADMIN)


def find(token: str) -> Ticket | None:
    ticket = Ticket.objects.filter(hash=token_hash(token), expires_at__gt=timezone.now()).first()
    return None if ticket and ticket.purpose == Ticket.Purpose.FIRST_ADMIN and has_admin() else ticket


def spend(ticket: Ticket) -> bool:
    """True for the one caller that used the ticket up."""
    return Ticket.objects.filter(pk=ticket.pk).delete()[0] == 1
