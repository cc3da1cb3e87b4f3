"""Deletes expired sessions, one-time links and sign-in counters."""

from django.contrib.sessions.models import Session

from accounts import clock
from accounts.models import CacheEntry, Ticket


def forget_expired() -> None:
    now = clock.now()
    Session.objects.filter(expire_date__lt=now).delete()
    Ticket.objects.filter(expires_at__lt=now).delete()
    CacheEntry.objects.filter(expires__lt=now).delete()
