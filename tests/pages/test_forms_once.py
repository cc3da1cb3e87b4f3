"""A form's one-time token, as the server treats it."""

import re
from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import OperationalError
from django.test import Client
from django.utils import timezone

from accounts import one_time_links, services
from accounts.models import Key, SentForm, Ticket
from approvals import policies
from approvals.views import steering
from config.forms import submissions
from runs.models import Run
from tests.approvals.helpers import rule
from tests.support.console import HTMX, ORDER, answer, current, field, words
from tests.support.seed import PASSWORD

SETTINGS = "/p/default/settings"
KEYS, STEER = f"{SETTINGS}/keys/", "/p/default/runs/r/steer/"
BOT = {"name": "bot", "kind": "runtime", "once": "t"}
NOTE = {"action": "note", "reason": "Seen", "once": "t"}


def token_in(response):
    return re.search('<code id="token">(.*?)</code>', response.text)[1]


def notes(runtime):
    return [record["data"]["reason"] for record in runtime.records("r") if record["type"] == "console.noted"]


def age(**period):
    SentForm.objects.update(sent_at=timezone.now() - timedelta(**period))


def test_each_rendered_form_has_a_token_of_its_own(admin):
    tokens = re.findall('name="once" value="(.*?)"', admin.pages.get(KEYS).text + admin.pages.get(KEYS).text)
    assert len(tokens) == len(set(tokens)) == 6  # Sign out, Make key and Revoke.
    assert field(admin.pages.get("/accounts/logout/"), "once")


def test_a_repeat_shows_the_same_key_which_is_not_stored_in_the_clear(admin):
    first, second = (admin.pages.post(KEYS, BOT) for _ in range(2))
    assert token_in(first) == token_in(second)
    assert field(first, "once") != field(second, "once")
    assert token_in(first) not in str(list(SentForm.objects.values()))


def test_a_secret_is_only_for_its_session_while_that_lasts(admin):
    token = token_in(admin.pages.post(KEYS, BOT))
    elsewhere = Client()
    elsewhere.force_login(admin.user)
    refused = [elsewhere.post(KEYS, BOT), Client().post(KEYS, BOT)]
    services.reset(user=admin.user, second_factor=False, by="cli")

    for response in (*refused, admin.pages.post(KEYS, BOT)):
        assert "was sent before" in words(response, 409)
        assert token not in response.text


def test_an_outcome_is_erased_after_minutes_and_a_later_repeat_still_does_nothing(admin, viewer):
    def make_link():
        return admin.pages.post(f"{SETTINGS}/members/viewer/link/", {"once": "t"})

    make_link()
    ticket = Ticket.objects.get()
    age(minutes=11)
    assert make_link().status_code == 409

    submissions.forget_old()

    assert SentForm.objects.get().outcome is None
    assert make_link().status_code == 409
    assert Ticket.objects.get() == ticket
    age(days=15)
    submissions.forget_old()
    assert not SentForm.objects.exists()


def test_other_content_another_token_or_none_is_no_repeat(runtime, approver):
    runtime.append("r", ORDER)
    bare = {"action": "note", "reason": "Bare"}
    for form in (NOTE, NOTE, NOTE | {"reason": "More"}, NOTE | {"once": "u"}, bare, bare):
        assert "live:run" in approver.pages.post(STEER, form, headers=HTMX)["HX-Trigger"]
    assert notes(runtime) == ["Seen", "More", "Seen", "Bare", "Bare"]


def test_a_refused_form_can_be_corrected_or_sent_again(runtime, admin):
    assert "cannot name a key" in admin.pages.post(KEYS, BOT | {"name": "a b"}).text
    assert token_in(admin.pages.post(KEYS, BOT))

    assert admin.pages.post(STEER, NOTE).status_code == 404
    runtime.append("r", ORDER)
    assert Client(enforce_csrf_checks=True).post(STEER, NOTE).status_code == 403
    assert Client().post(STEER, NOTE).url.startswith("/accounts/login/")
    admin.pages.post(STEER, NOTE)
    assert notes(runtime) == ["Seen"]


def test_a_trial_is_not_kept_and_runs_again(admin, runtime):
    dry_run = {"action": "preview", "retention_days": 1, "once": "t"}
    assert "remove nothing" in admin.pages.post(f"{SETTINGS}/data/", dry_run).text
    runtime.append("r", {"type": "run.completed"})
    Run.objects.update(updated=0)
    assert "remove 1 run" in admin.pages.post(f"{SETTINGS}/data/", dry_run).text
    assert not SentForm.objects.exists()


def test_a_file_is_part_of_the_content(approver):
    def send(run):
        file = SimpleUploadedFile("a.jsonl", b'{"type": "run.started", "run": "%s"}' % run)
        return words(approver.pages.post("/p/default/import/", {"action": "import", "file": file, "once": "t"}))

    assert all("Imported" in send(run) for run in (b"one", b"one", b"two"))
    assert Run.objects.filter(slug__in=("one", "two"), last_seq=1).count() == 2


@pytest.mark.parametrize("got_the_reply", [False, True])
def test_setting_a_password_twice_ends_signed_in(viewer, got_the_reply):
    link, first = one_time_links.for_password(viewer.user, "cli"), Client(enforce_csrf_checks=True)
    page = first.get(link)
    form = {name: field(page, name) for name in ("once", "csrfmiddlewaretoken")}
    form |= {"password1": PASSWORD, "password2": PASSWORD}
    second = first if got_the_reply else Client(enforce_csrf_checks=True)
    second.cookies.load({name: cookie.value for name, cookie in first.cookies.items()})

    assert [browser.post(link, form)["Location"] for browser in (first, second)] == ["/", "/"]

    assert second.get("/p/default/runs/").status_code == 200
    assert second.cookies["foldline_session"]["httponly"]


def test_a_post_that_failed_after_its_work_is_not_done_again(runtime, approver, monkeypatch):
    def fail(*arguments):
        raise OperationalError("The connection was lost.")

    runtime.append("r", ORDER)
    monkeypatch.setattr(steering, "trigger_client_event", fail)
    assert [approver.pages.post(STEER, NOTE, headers=HTMX).status_code for _ in range(2)] == [503, 409]
    assert notes(runtime) == ["Seen"]


def test_a_repeat_stops_waiting_for_a_server_that_died(admin, monkeypatch):
    admin.pages.post(KEYS, BOT)
    SentForm.objects.update(is_answered=False, outcome=None)
    monkeypatch.setattr(submissions, "WAIT_SECONDS", 0.1)
    assert "was sent before" in words(admin.pages.post(KEYS, BOT), 409)
    assert Key.objects.filter(name="bot").count() == 1


@pytest.mark.parametrize("action", ["approve", "reject", "halt"])
def test_a_decision_takes_no_token_and_its_repeat_succeeds(runtime, approver, second, action):
    asked = runtime.ask("r", "a", tool="mail")

    def decide(person=approver, action=action, reason="Why"):
        return words(answer(person, asked, action, HTMX, reason=reason, once="t"))

    decide()
    logged = runtime.records("r")

    assert "Not recorded" not in decide()
    other = {"approve": "reject", "reject": "halt", "halt": "approve"}[action]
    assert all("Not recorded" in said for said in (decide(second), decide(reason="Else"), decide(action=other)))
    assert (runtime.records("r"), SentForm.objects.count()) == (logged, 0)


@pytest.mark.parametrize("reason", ["", "Me too"])
def test_each_vote_of_a_quorum_can_be_repeated(project, runtime, approver, second, reason):
    policies.save(project, rule("review", approvers=2), by="cli")
    asked = runtime.ask("r", "a", tool="mail")
    votes = [(approver, "Checked"), (second, reason)]

    said = [words(answer(person, asked, headers=HTMX, reason=own)) for person, own in votes * 2]

    assert not any("Not recorded" in each for each in said)
    assert "Not recorded" in words(answer(second, asked, headers=HTMX, reason="Checked"))
    assert [each["type"] for each in runtime.records("r")[1:]] == ["approval.voted", "approval.approved"]


def test_a_post_after_the_sign_in_ended_says_so_and_leads_back_to_its_page(runtime, client):
    asked = runtime.ask("r", "a", tool="mail")
    form, referer = {"action": "approve", "digest": asked["digest"]}, "http://testserver/p/default/approvals/"

    page = client.post("/p/default/approvals/r/a/answer/", form, headers={"Referer": referer}, follow=True)

    assert "was not recorded" in words(page)
    assert field(page, "next") == "/p/default/approvals/"
    assert current(runtime, asked)["status"] == "pending"
