"""Links a Slack account to a user, by a one-time code that goes from Foldline to Slack."""

import re
import secrets
from datetime import timedelta

from django.core.cache import cache
from django.db.models import Q, QuerySet

from accounts import clock
from accounts.access import Principal, projects_of
from accounts.models import User
from accounts.secret import digest
from approvals.slack.models import SlackCode, SlackLink, SlackTarget
from approvals.slack.payloads import Command
from runs import project_log
from runs.core.problems import Problem
from runs.core.text import clip
from runs.store.database import write_transaction

LIFETIME, MOST_ATTEMPTS = timedelta(minutes=10), 5
_ALPHABET = "23456789ABCDEFGHJKLMNPQRSTUVWXYZ"  # Without 0, 1, I and O, which are misread.
_WHERE = "under Settings → Slack in Foldline"


def new_code(user: User) -> str:
    """It replaces any earlier one."""
    code = "-".join("".join(secrets.choice(_ALPHABET) for _ in range(4)) for _ in range(3))
    with write_transaction():
        fields = {"hash": _hash(code), "expires_at": clock.now() + LIFETIME}
        SlackCode.objects.update_or_create(user=user, defaults=fields)
    return code


def _hash(code: str) -> str:
    return digest("foldline.slack.code", re.sub(r"[^0-9A-Z]", "", code.upper())).hex()


def shown_to(who: Principal) -> QuerySet[SlackLink]:
    """The links that a person sees and may undo: their own, and for an admin all that can decide in the project."""
    shown = Q(user=who.user)
    if who.is_admin:
        workspaces = SlackTarget.objects.filter(target__project=who.project).values("workspace")
        shown |= Q(user__in=who.project.memberships.values("user"), workspace__in=workspaces)
    return SlackLink.objects.filter(shown).select_related("user").order_by("pk")


def unlink(link: SlackLink, by: str) -> None:
    with write_transaction():
        if SlackLink.objects.filter(pk=link.pk).delete()[0]:
            _log(link, by, "user.slack_unlinked")


def _log(link: SlackLink, by: str, type: str) -> None:
    data = {"user": link.user.username, "workspace": link.workspace, "slack_user": link.slack_user}
    for project in projects_of(link.user):
        project_log.record(project, by, type, data | {"slack_name": link.slack_name})


def on_command(command: Command) -> str:
    """Do what the slash command says, and return the reply."""
    verb, code = [*command.text.strip().split(maxsplit=1), "", ""][:2]
    link = _link_of(command)
    if link and verb.lower() == "unlink":
        unlink(link, f"user:{link.user.username}")
        return f"Your Slack account is no longer linked to {link.user.username}."
    if link is None and verb.lower() == "link" and code:
        link = _redeem(command, code)
    if link is None:
        return f"Your Slack account is not linked. Get a code {_WHERE}, then type: {command.command} link CODE"
    undo = f"To undo that, type: {command.command} unlink"
    return f"Your Slack account is linked to {link.user.username}, and what you decide here is logged so. {undo}"


def _link_of(command: Command) -> SlackLink | None:
    links = SlackLink.objects.select_related("user")
    return links.filter(workspace=command.team_id, slack_user=command.user_id).first()


def _redeem(command: Command, code: str) -> SlackLink:
    # Each attempt takes a slot in the database, so the limit holds under races and across servers.
    slots = (f"slack-link:{command.team_id}:{command.user_id}:{number}" for number in range(MOST_ATTEMPTS))
    if not any(cache.add(slot, True, LIFETIME.total_seconds()) for slot in slots):
        raise Problem("too_many_attempts", "You have tried too many codes. Try again in ten minutes.", status=429)
    valid = SlackCode.objects.filter(hash=_hash(code), expires_at__gt=clock.now(), user__is_active=True)
    with write_transaction():
        found = valid.select_related("user").first()
        if found is None or not SlackCode.objects.filter(pk=found.pk, hash=found.hash).delete()[0]:
            if link := _link_of(command):  # The command came twice.
                return link
            raise Problem("bad_code", f"That code is wrong, used or expired. Get a new one {_WHERE}.")
        theirs = SlackTarget.objects.filter(workspace=command.team_id, target__project__memberships__user=found.user)
        if (target := theirs.first()) is None:
            raise Problem("bad_code", "None of that user's projects sends requests to this workspace.")
        fields = {"user": found.user, "workspace_name": target.workspace_name, "slack_name": clip(command.user_name)}
        link, is_new = SlackLink.objects.get_or_create(fields, workspace=command.team_id, slack_user=command.user_id)
        if is_new:
            _log(link, f"user:{found.user.username}", "user.slack_linked")
    return link
