"""Socket Mode, with the real SDK against the mock."""

import json
import re
import threading

import pytest
from django.db import OperationalError

from approvals.models import Target
from approvals.slack import clicks, connections, envelopes
from tests.approvals.helpers import REFUND, current, types
from tests.approvals.slack_helpers import CHANNEL, CODE, NOTIFICATIONS, PAGE, add_channel
from tests.support.console import words
from tests.support.servers import eventually
from tests.support.slack import APP_TOKEN, buttons

MESSAGE = {
    "channel": "C1",
    "ts": "1.1",
    "blocks": [
        {"type": "actions", "elements": [{"type": "button", "text": {"text": "Go"}, "action_id": "a", "value": "v"}]}
    ],
}


@pytest.fixture
def connected(slack, monkeypatch):
    monkeypatch.setattr(connections, "FIRST_PAUSE", 0.01)
    connection = connections.Connection(APP_TOKEN)
    connection.start()
    eventually(lambda: slack.sockets)
    yield connection
    connection.stopped.set()
    connection.join()


def test_all_is_acknowledged_while_the_database_hangs(slack, connected, monkeypatch):
    freed = threading.Event()

    def hang(payload):
        freed.wait(60)
        raise OperationalError

    monkeypatch.setattr(clicks, "on_click", hang)
    monkeypatch.setattr(clicks, "on_submission", hang)
    monkeypatch.setattr(envelopes, "FORM_SECONDS", 0.05)
    try:
        clicked = [slack.send(slack.sockets[0], *slack.click("U1", MESSAGE, "Go")) for _ in range(15)]
        sent = slack.send(slack.sockets[0], *slack.submit("U1", {"blocks": [], "private_metadata": ""}))
        assert [ack() for ack in clicked] == [None] * 15
        assert sent() == {"response_action": "errors", "errors": {"0": envelopes.SLOW}}
    finally:
        freed.set()
    eventually(lambda: len(slack.private) == 15)
    assert "Storage is busy or down" in slack.private[0][1]


def test_it_connects_again_when_asked_to_or_cut_off(slack, connected):
    [first] = slack.sockets
    first.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))
    [second] = eventually(lambda: [each for each in slack.sockets if each is not first])
    slack.failures = [500, "internal_error"]
    second.close()
    [third] = eventually(lambda: [each for each in slack.sockets if each not in (first, second)])
    assert slack.send(third, "events_api", {"type": "event_callback"})() is None
    eventually(lambda: connected.error == "")


@pytest.mark.once
def test_targets_share_a_connection_which_goes_with_the_last(slack, admin, monkeypatch):
    def page():
        connections.keep()
        return words(admin.pages.get(NOTIFICATIONS))

    monkeypatch.setattr(connections, "FIRST_PAUSE", 0.05)
    add_channel(admin)
    add_channel(admin, channel="#finance")
    slack.most_connections = 0
    try:
        eventually(lambda: "Clicks do not arrive. Slack allows an app ten connections" in page())
        slack.most_connections = 10
        eventually(lambda: "Clicks do not arrive" not in page())
        Target.objects.first().delete()
        connections.keep()
        assert len(slack.sockets) == 1
    finally:
        Target.objects.all().delete()
        connections.keep()
    eventually(lambda: not slack.sockets)


def post(server, person, path, form):
    cookie = f"foldline_session={server.site.sessions[person]}; foldline_csrf={'a' * 32}"
    page = server.http.get(PAGE, headers={"Cookie": cookie}).text
    tokens = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', page))
    return server.http.post(path, data=tokens | form, headers={"Cookie": cookie})


def test_two_servers_post_once_and_decide_once(slack, site, serve):
    env = {"FOLDLINE_SLACK_API": slack.url, "no_proxy": "127.0.0.1"}
    one = serve(site, PYTHONPROFILEIMPORTTIME="1", **env)  # That logs each import.
    two = serve(site, workers=2 if site.cluster_url else None, **env)
    one.api().ask("before", "a", **REFUND)
    assert "slack_sdk" not in one.log.read_text()
    assert post(one, "admin", f"{PAGE}channels/", CHANNEL | {"is_interactive": "on"}).status_code == 302
    eventually(lambda: len(slack.sockets) == 2)
    assert "slack_sdk" in one.log.read_text()

    def deliver_to_both(envelope):
        return [ack() for ack in [slack.send(socket, *envelope) for socket in slack.sockets * 2]]

    deliver_to_both(slack.command("U1", CODE.search(post(two, "approver", PAGE, {"action": "code"}).text)[1]))
    eventually(lambda: len(slack.private) == 4)
    assert all("is linked to approver" in said for _, said in slack.private)

    runtime = one.api()
    for number, id in enumerate("abcdef"):
        (one, two)[number % 2].api().ask("r", id, **REFUND)
    eventually(lambda: len(slack.messages) >= 6)
    deliver_to_both(slack.click("U1", slack.messages[0], "Approve"))
    deliver_to_both(slack.click("U1", slack.messages[1], "Reject"))
    form = slack.submit("U1", eventually(lambda: slack.views)[0], "No")
    eventually(lambda: deliver_to_both(form) == [None] * 4)
    eventually(lambda: not buttons(slack.messages[0]) and not buttons(slack.messages[1]))

    assert sorted(types(runtime)[6:]) == ["approval.approved", "approval.rejected"]
    assert (current(runtime)["decided_by"], current(runtime, "b")["reason"]) == ("user:approver", "No")
    assert (len(slack.messages), len(slack.views), len(slack.private), len(slack.sockets)) == (6, 1, 4, 2)
    for server in (one, two):
        server.stop()
        assert "Traceback" not in server.log.read_text()
