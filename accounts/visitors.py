"""Checks again, in two queries for any number of signed-in people, that each still has the access they had.

A full check takes three queries and over a millisecond for each, which with 100 open inboxes held decisions up.
"""

from collections.abc import Sequence
from typing import NamedTuple

from django.contrib.sessions.models import Session
from django.utils import timezone

from accounts.access import Principal
from accounts.models import Membership


class Visitor(NamedTuple):
    session_key: str
    who: Principal  # What a full check of that session gave.


def unchanged(visitors: Sequence[Visitor]) -> list[Visitor]:
    """Those whose session is still open, with the same password, role and groups. Any other needs a full check."""
    sessions = Session.objects.filter(pk__in=[each.session_key for each in visitors], expire_date__gt=timezone.now())
    open_keys = set(sessions.values_list("pk", flat=True))
    members = Membership.objects.filter(user__in=[each.who.user for each in visitors], user__is_active=True)
    rows = members.values_list("project", "user", "user__password", "role", "groups")
    current = {(*row, tuple(groups)) for *row, groups in rows}
    return [
        Visitor(key, who)
        for key, who in visitors
        if key in open_keys
        and who.user
        and (who.project.pk, who.user.pk, who.user.password, who.role, who.groups) in current
    ]
