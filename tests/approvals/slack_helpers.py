"""A project with a channel in the mock of Slack. The real SDK makes every call."""

import re

from approvals.models import Target
from approvals.slack import envelopes, sync
from runs.models import PROJECT_LOG, Run
from runs.store import record_lines
from tests.support import block_kit
from tests.support.slack import APP_TOKEN, BOT_TOKEN

PAGE = "/p/default/settings/slack/"
NOTIFICATIONS = "/p/default/settings/notifications/"
CHANNEL = {"name": "On call", "bot_token": BOT_TOKEN, "app_token": APP_TOKEN, "channel": "#approvals"}
CHANNEL |= dict.fromkeys(Target.CHANGES, "on")
CODE = re.compile(r"/foldline (link [A-Z0-9-]+)")


def project_log():
    run = Run.objects.get(slug=PROJECT_LOG, project__name="default")
    return list(record_lines.at(run, list(range(1, run.last_seq + 1))))


def add_channel(admin, **fields):
    response = admin.pages.post(f"{PAGE}channels/", CHANNEL | {"is_interactive": "on"} | fields)
    assert response.status_code == 302, response.text


def send():
    for pk in sync.due_targets():
        sync.take_turn(pk)


def shown(message):
    return block_kit.words(message["blocks"])


def told(slack, envelope):
    """Handle a click or a command, and return what its sender alone was told."""
    before, (kind, payload) = len(slack.private), envelope
    envelopes.handle(kind, payload)
    sender = payload.get("user_id") or payload["user"]["id"]
    assert {user for user, _ in slack.private[before:]} <= {sender}
    return "".join(words for _, words in slack.private[before:])


def errors(envelope):
    """Handle a form, and return the errors on its fields. With none, it closes."""
    return (envelopes.handle_form(envelope[1]) or {}).get("errors")


def code_of(person):
    return CODE.search(person.pages.post(PAGE, {"action": "code"}).text)[1]


def link(slack, person):
    """Link a Slack account that is named after the person, and return its id."""
    user = f"U{person.user.username.upper()}"
    assert f"is linked to {person.user.username}" in told(slack, slack.command(user, code_of(person)))
    return user
