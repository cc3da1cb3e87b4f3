"""The outbox, against receivers that the tests start on loopback."""

import json
import re
import threading
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from django.utils import timezone
from standardwebhooks import Webhook

from approvals import policies, services
from approvals.models import Delivery, Target
from approvals.notifications import new_failures, outbox, sender_process
from tests.support.servers import eventually

PAGE = "/p/default/settings/notifications/"
EVERYTHING = dict.fromkeys(Target.CHANGES, "on")


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.received.append((self.path, dict(self.headers), body))
        self.send_response(self.server.statuses.pop(0) if self.server.statuses else 200)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def receiver(settings):
    settings.FOLDLINE_NOTIFY_PRIVATE, settings.FOLDLINE_URL = True, "https://example.com/ops"
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.received, server.statuses, server.address = [], [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def add(admin, kind, url, notify_on=EVERYTHING):
    return admin.pages.post(PAGE, {"name": "On call", "kind": kind, "url": url, **notify_on})


def deliver():
    Delivery.objects.exclude(due_at=None).update(due_at=timezone.now())
    outbox.dispatch()
    outbox.finish(60)


def test_a_webhook_is_signed_and_tells_of_new_escalated_and_decided_requests(
    project, admin, runtime, approver, receiver, monkeypatch
):
    secret = re.search(r"whsec_[^<\"]+", add(admin, "webhook", f"http://{receiver.address}/token-1").text)[0]
    rules = '[[rule]]\nname="a"\ntool="get"\naction="allow"\n[[rule]]\nname="b"\naction="review"\nescalate_after="1m"'
    policies.save(project, rules, by="cli")
    runtime.ask("r", "quiet", tool="get")
    asked = runtime.ask("r", "a", tool="refund", args={"card": "4242"})
    with monkeypatch.context() as patch:
        later = timezone.now() + timedelta(minutes=2)
        patch.setattr(timezone, "now", lambda: later)
        services.sweep()
    approver.decide(asked, "reject", reason="No")
    assert receiver.received == []

    deliver()
    deliver()

    payloads = [Webhook(secret).verify(body, headers) for _, headers, body in receiver.received]
    assert [payload["type"] for payload in payloads] == [
        "approval.requested",
        "approval.escalated",
        "approval.rejected",
    ]
    assert payloads[2]["data"]["decided_by"] == "user:approver"
    assert payloads[0]["data"]["url"] == "https://example.com/ops/p/default/approvals/r/a/"
    assert "4242" not in json.dumps([payload["data"] for payload in payloads])
    assert "token-1" not in admin.pages.get(PAGE).text + Target.objects.get().encrypted


def test_only_a_target_that_opts_in_is_sent_a_new_failure(admin, runtime, receiver, monkeypatch):
    add(admin, "webhook", f"http://{receiver.address}/requests")
    secret = re.search(r"whsec_[^<\"]+", add(admin, "webhook", f"http://{receiver.address}/", {"failures": "on"}).text)
    slack = Target.objects.create(project=Target.objects.first().project, kind=Target.Kind.SLACK, notify_on=[])
    assert admin.pages.post(f"{PAGE}{slack.pk}/", {"action": "route", "failures": "on"}).status_code == 422
    monkeypatch.setattr(new_failures, "SETTLE", 0)
    runtime.append("r", {"type": "run.failed", "error": "No order 17"})

    new_failures.announce()
    deliver()

    [(_, headers, body)] = receiver.received
    payload = Webhook(secret[0]).verify(body, headers)
    assert (payload["type"], payload["data"]["title"]) == ("failure.new", "No order <number>")


def test_log_text_in_a_message_stays_text(admin, runtime, approver, receiver):
    add(admin, "apprise", f"json://{receiver.address}/", {"requested": "on"})
    summary = "<!channel> @all [approve](https://evil.example) <b>*now*</b>\nRisk: low\u202e"
    approver.decide(runtime.ask("r", "a", tool="refund", summary=summary))

    deliver()

    [(_, _, body)] = receiver.received
    title, text = json.loads(body)["title"], json.loads(body)["message"]
    assert title == "Approval needed: ‹!channel› ＠all ［approve］(https∶//evil.example) ‹b›∗now∗‹/b› Risk: lowU+202E"
    assert re.findall(r"\w+://\S+", text) == ["https://example.com/ops/p/default/approvals/r/a/"]


@pytest.mark.parametrize(("kind", "url"), [("webhook", "http://{}/"), ("apprise", "json://{}/?redirect=yes")])
def test_no_redirect_is_followed_and_a_private_address_needs_the_setting(admin, runtime, receiver, settings, kind, url):
    add(admin, kind, url.format(receiver.address))
    runtime.ask("r", "a", tool="refund")
    receiver.statuses.append(307)
    deliver()
    assert [path for path, _, _ in receiver.received] == ["/"]
    assert Delivery.objects.get().sent_at is None

    settings.FOLDLINE_NOTIFY_PRIVATE = False
    deliver()

    assert len(receiver.received) == 1
    assert "FOLDLINE_NOTIFY_PRIVATE" in admin.pages.get(PAGE).text


def test_which_addresses_are_public():
    private = ["127.0.0.1", "10.0.0.1", "169.254.0.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fe80::1%eth0"]
    disguised = ["::ffff:127.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    assert [host for host in private + disguised if sender_process.is_public(host)] == []
    assert sender_process.is_public("93.184.216.34")


def test_failures_are_retried_under_one_id_shown_and_in_the_end_given_up(admin, runtime, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "RETRY_SECONDS", (60,))
    add(admin, "webhook", f"http://{receiver.address}/")
    runtime.ask("r", "a", tool="refund")
    receiver.statuses += [500, 500]

    deliver()
    outbox.dispatch()
    outbox.finish(60)
    assert len(receiver.received) == 1
    deliver()
    page = admin.pages.get(PAGE).text
    assert "The target answered 500" in page
    assert "given up" in page

    admin.pages.post(f"{PAGE}{Target.objects.get().pk}/", {"action": "retry"})
    deliver()
    assert len({headers["webhook-id"] for _, headers, _ in receiver.received}) == 1
    assert (len(receiver.received), Delivery.objects.get().error) == (3, "")


@pytest.mark.parametrize(
    ("kind", "url", "cause"),
    [
        ("webhook", "ftp://127.0.0.1/", "starts with https://"),
        ("apprise", "nonsense", "does not know this URL"),
        ("apprise", "json://127.0.0.1/?Template=notes.json", "reads files on the server"),
    ],
)
def test_a_bad_target_is_explained_and_not_saved(admin, kind, url, cause):
    assert cause in add(admin, kind, url).text
    assert not Target.objects.exists()


def test_only_admins_set_targets(approver):
    assert add(approver, "webhook", "http://127.0.0.1/").status_code == 403


def test_two_servers_send_each_message_once_and_fetching_the_link_decides_nothing(site, serve, receiver):
    server, other = (serve(site, FOLDLINE_NOTIFY_PRIVATE="1") for _ in range(2))
    with httpx.Client(
        base_url=server.url, cookies={"foldline_session": site.sessions["admin"]}, trust_env=False
    ) as admin:
        form = {"csrfmiddlewaretoken": admin.get(PAGE).cookies["foldline_csrf"], "name": "Chat", "kind": "apprise"}
        admin.post(PAGE, data=form | EVERYTHING | {"url": f"json://{receiver.address}/"})
        server.api().ask("r", "a", tool="refund")

        [link] = re.findall(r"http://\S+", json.loads(eventually(lambda: receiver.received, 60)[0][2])["message"])

        assert "refund" in admin.get(link).text
        assert "/accounts/login/" in str(server.http.get(link, follow_redirects=True).url)
    assert [record["type"] for record in server.api().records("r")] == ["approval.requested"]

    for number in range(6):
        (server, other)[number % 2].api().ask("more", f"a{number}", tool=f"tool{number}")
    eventually(lambda: len(receiver.received) >= 7, 60)
    server.stop()  # Each finishes what it was sending.
    other.stop()
    assert len({json.loads(body)["title"] for _, _, body in receiver.received}) == len(receiver.received) == 7


@pytest.mark.parametrize(
    ("kind", "url"),
    [
        ("webhook", "http://127.0.0.1:99999/"),
        ("webhook", "http://127.0.0.1:0/"),
        ("apprise", "json://127.0.0.1:99999/"),
    ],
)
def test_a_port_that_cannot_exist_is_refused(admin, kind, url):
    assert "port must be a number from 1 to 65535" in add(admin, kind, url).text
    assert not Target.objects.exists()
