"""What keeps accounts in order without anyone asking."""

from typing import Any

from django.contrib.sessions.models import Session
from django.utils import timezone

from accounts import services
from accounts.models import CacheEntry, Ticket, User


def forget_expired() -> None:
    now = timezone.now()
    Session.objects.filter(expire_date__lt=now).delete()
    Ticket.objects.filter(expires_at__lt=now).delete()
    CacheEntry.objects.filter(expires__lt=now).delete()


def on_factor_added(user: User, authenticator: Any, **signal: Any) -> None:
    if authenticator.type == "totp":
        services.announce_about(user, f"user:{user.username}", "user.second_factor_added")


def on_factor_removed(user: User, authenticator: Any, **signal: Any) -> None:
    if authenticator.type == "totp":
        services.announce_about(user, f"user:{user.username}", "user.second_factor_removed")
