"""A callback goes only where an admin has allowed it, signed, when its request closes."""

import json
import re

import pytest
from django.core.management import call_command
from standardwebhooks import Webhook

from accounts import services as accounts
from approvals import services
from approvals.core import callback_urls
from approvals.models import Delivery
from approvals.notifications import callbacks
from runs.core.problems import Problem
from tests.approvals.helpers import REFUND, claim, rule
from tests.approvals.test_notifications import PAGE, deliver, receiver  # noqa: F401
from tests.support.api import Api, refusal
from tests.support.console import words

PREFIX = "https://agent.example.com/hooks/wake"


def is_under(url, prefix=PREFIX):
    try:
        return callback_urls.parse(url).is_under(callback_urls.parse(prefix))
    except Problem:
        return False


@pytest.mark.parametrize("rest", ["", "/", "/17", "/a/b?token=x%2Fy&next=/../z", "?run=1", "/a..b"])
def test_a_url_under_the_prefix(rest):
    assert is_under(PREFIX + rest)
    assert is_under("HTTPS://Agent.Example.com:443/hooks/wake" + rest, PREFIX + "/")


@pytest.mark.parametrize(
    "url",
    [
        *(PREFIX + rest for rest in ("ful", "/../admin", "/%2e%2e/admin", "/..;/admin", "/%252e%252e/a", "/a%2Fb")),
        *(PREFIX + rest for rest in ("/a\\b", "/a b", "/\n", "#x", "/é", "/" + "a" * 2000)),
        *(PREFIX.replace(".com", host) for host in (".com.example.org", ".com:8443", ".com@example.org", ".com:0")),
        PREFIX.replace("https", "http"),
        PREFIX.replace("hooks", "Hooks"),
        PREFIX.replace("//", "//user@"),
        "https://agent.example.com/hooks",
        "https://example.org/" + PREFIX,
        "",
        ["x"],
    ],
)
def test_a_url_that_only_looks_so(url):
    assert not is_under(url)


def test_only_that_key_may_use_it_and_a_refused_request_is_not_asked(project, runtime, approver):
    request = {"id": "a", **REFUND, "callback_url": PREFIX}
    assert refusal(runtime.post("runs/r/approvals", request)) == (422, "bad_callback")
    callbacks.allow(project, "runtime", PREFIX, by="cli")
    for stranger in (approver, Api(accounts.add_key(project=project, name="other", by="cli"))):
        assert refusal(stranger.post("runs/r/approvals", request)) == (422, "bad_callback")
        event = {"type": "approval.requested", "id": "a", "data": {**REFUND, "callback_url": PREFIX}}
        assert refusal(stranger.post("runs/r/events", [event])) == (422, "bad_callback")
    assert runtime.read("approvals")["approvals"] == []
    assert runtime.post("runs/r/approvals", request).status_code == 200


@pytest.mark.parametrize(
    ("key", "prefix", "cause"),
    [
        ("runtime", "http://127.0.0.1/", "private"),
        ("runtime", "http://localhost:9/", "private"),
        ("runtime", "http://[::1]/", "private"),
        ("runtime", "https://example.com/?a=1", "no query"),
        ("runtime", PREFIX + "/inner", "overlaps"),
        ("approver-key", "https://example.com/", "no active runtime key"),
    ],
)
def test_a_prefix_that_cannot_be_allowed(project, runtime, approver, key, prefix, cause):
    callbacks.allow(project, "runtime", PREFIX, by="cli")
    with pytest.raises(Problem, match=cause):
        callbacks.allow(project, key, prefix, by="cli")


def test_each_closing_is_sent_once_signed_to_its_own_url(runtime, approver, admin, set_policy, later, receiver):  # noqa: F811
    base = f"http://{receiver.address}/wake"
    page = admin.pages.post(f"{PAGE}callbacks/", {"key": "runtime", "under": base})
    secret = re.search(r"whsec_[^<\"]+", page.text)[0]
    set_policy(rule("allow", tool="get") + rule("deny", tool="drop"))

    def ask(id, **request):
        return runtime.ask("r", id, **{"callback_url": f"{base}/{id}?token=hush", **request})

    for _ in range(2):
        ask("allowed", tool="get"), ask("denied", tool="drop"), ask("expired", tool="x", expires_in=5)
    ask("moved", tool="x", callback_url=f"{base}/first")
    approver.decide(ask("moved", tool="x"), grant={"scope": "run"})
    ask("granted", tool="x")
    approver.decide(ask("answered", question="Well?"), "answer", answer="Yes")
    runtime.append("r", {"type": "approval.requested", "id": "event", "tool": "get", "callback_url": f"{base}/event"})
    ask("waiting", tool="y")
    runtime.ask("r", "silent", tool="get")
    later(seconds=6)
    services.sweep()
    assert runtime.post("runs/r/approvals/moved/cancel").status_code == 200
    deliver()

    got = [(path, Webhook(secret).verify(body, headers)["type"][9:]) for path, headers, body in receiver.received]
    closed = {"allowed": "approved", "denied": "rejected", "moved": "approved", "granted": "approved"}
    closed |= {"answered": "answered", "event": "approved", "expired": "expired"}
    assert got == [(f"/wake/{id}{'?token=hush' * (id != 'event')}", status) for id, status in closed.items()]
    assert "hush" not in json.dumps([runtime.records("r"), list(Delivery.objects.values_list("payload", "encrypted"))])


def test_an_agent_that_was_woken_during_a_pause_is_woken_again(project, runtime, approver):
    callbacks.allow(project, "runtime", PREFIX, by="cli")
    asked = runtime.ask("r", "a", **REFUND, callback_url=PREFIX)
    approver.send("runs/r/control", {"action": "pause"})
    approver.decide(asked)
    assert (refusal(claim(runtime)), Delivery.objects.count()) == ((409, "paused"), 1)
    approver.send("runs/r/control", {"action": "resume"})
    assert (claim(runtime).status_code, Delivery.objects.count()) == (200, 2)


def test_an_agent_can_ask_to_be_woken_again_while_its_run_can_go_on(project, runtime, approver):
    def sent_after_waking():
        runtime.send("runs/r/wake")
        return Delivery.objects.count()

    callbacks.allow(project, "runtime", PREFIX, by="cli")
    asked = runtime.ask("r", "a", **REFUND, callback_url=PREFIX)
    assert sent_after_waking() == 0
    approver.decide(asked)
    assert sent_after_waking() == 2
    approver.send("runs/r/control", {"action": "pause"})
    assert sent_after_waking() == 2
    approver.send("runs/r/control", {"action": "resume"})
    runtime.append("r", {"type": "run.completed"})
    assert sent_after_waking() == 3
    assert runtime.post("runs/other/wake").status_code == 404


def test_another_key_cannot_redirect_it_and_it_hears_of_nothing_else(project, runtime, approver):
    other = Api(accounts.add_key(project=project, name="other", by="cli"))
    callbacks.allow(project, "other", PREFIX, by="cli")
    asked = runtime.ask("r", "a", **REFUND)
    other.post("runs/r/approvals", {"id": "a", **REFUND, "callback_url": PREFIX})
    approver.decide(asked, "reject")
    runtime.append("r", {"type": "tool.called", "data": {**REFUND, "approval": "a"}})
    assert Delivery.objects.count() == 0


def test_the_command_adds_lists_and_removes(runtime, admin, capsys, monkeypatch):
    monkeypatch.setattr("accounts.command.prepare", lambda *_, **__: None)
    call_command("callback", "add", "runtime", PREFIX)
    call_command("callback", "list")
    assert re.fullmatch(rf"whsec_\S+\nruntime\t{PREFIX}\n", capsys.readouterr().out)
    assert f"under {PREFIX}" in words(admin.pages.get(PAGE))
    call_command("callback", "remove", "runtime", PREFIX)
    assert refusal(runtime.post("runs/r/approvals", {"id": "a", **REFUND, "callback_url": PREFIX}))[0] == 422
