"""Every form that posts is double-clicked, reloaded and sent again, and must do its work once."""

import re
import sqlite3
from contextlib import closing
from datetime import date, timedelta
from urllib.parse import urlsplit

import httpx
import pytest
from django.urls import resolve
from playwright.sync_api import expect

from tests.accounts import routes
from tests.accounts.provider import CLIENT_ID, CLIENT_SECRET, Provider
from tests.accounts.test_sign_in import code_of
from tests.support.browser import button
from tests.support.console import INBOX, ORDER, total
from tests.support.postgres import free_port
from tests.support.servers import ROOT, eventually
from tests.support.slack import APP_TOKEN, BOT_TOKEN, Slack

pytestmark = pytest.mark.once

TEMPLATES = ROOT / "templates"
SETTINGS = "/p/default/settings"
ALLAUTH = None  # For a form whose template is allauth's. The check of routes covers those.
OLD, NEW = "plum staple river", "pear rivet stream"


def posting_forms():
    """Each template's forms that post, as source text with their includes filled in."""

    def included(match):
        return match[0] + (TEMPLATES / match[1]).read_text()

    for path in sorted(TEMPLATES.rglob("*.html")):
        for form in re.findall(r"(?s)<form\b.*?</form>", path.read_text()):
            if re.match(r"""<form[^>]*(method=["']?post|hx-post)""", form, re.IGNORECASE):
                owner = re.match(r'<form id="([^"]+)"', form)
                outside = re.findall(rf'form="{owner[1]}">[^<]*<', path.read_text()) if owner else []
                yield str(path.relative_to(TEMPLATES)), re.sub(r'{% include "([^"]+)"', included, form) + str(outside)


def forms_left_out(clicked):
    """The forms of which no button was clicked. A click counts for one form only, even if two have its label."""
    for template, source in posting_forms():
        labels = [label for each, label in clicked if each == template]
        found = re.search(f'[>"]({"|".join(labels)})(?:[<",]| {{{{)', source) if labels else None
        if found:
            clicked.remove((template, found[1]))
        else:
            yield template, source[:120]


class Walk:
    def __init__(self, server, page):
        self.server, self.page, self.sent, self.routes, self.posts = server, page, [], set(), []
        self.watch(page)

    def watch(self, page):
        self.page = page
        page.on("request", lambda request: request.method == "POST" and self.posts.append(request))

    def query(self, sql):
        with closing(sqlite3.connect(self.server.site.folder / "foldline.sqlite3", timeout=20)) as database:
            return database.execute(sql).fetchall()

    def work(self):
        """All that has been done: each record, in any run or project log, and each message that was queued."""
        records = self.query("SELECT run_id, seq, json_extract(line, '$.type') FROM runs_record")
        return {*records, *self.query("SELECT 0, id, 'delivery' FROM approvals_delivery")}

    def send(self, template, label, *, shows, does=(), secret=None):
        """Double-click, click again once the page has changed, reload, and retry as a client that lost the reply."""
        page, before = self.page, self.work()
        self.posts.clear()
        target = page.locator("dialog[open]") if page.locator("dialog[open]").count() else page
        target = target.get_by_role("button", name=re.compile(f"^{re.escape(label)}")).last
        target.click(trial=True)
        box = target.bounding_box()
        target.dblclick()
        expect(page.locator("body")).to_contain_text(shows, use_inner_text=True)
        page.wait_for_load_state()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.mouse.down(click_count=3)
        page.mouse.up(click_count=3)
        shown = secret and page.locator(secret).inner_text()
        [post] = [each for each in self.posts if each.is_navigation_request() or "policy" not in each.url]
        page.reload()
        assert shown == (secret and page.locator(secret).inner_text()), label
        if post.post_data_buffer:  # Playwright does not see a body that holds a file.
            assert b"once" in post.post_data_buffer, label
            again = httpx.post(post.url, content=post.post_data_buffer, headers=post.all_headers(), trust_env=False)
            assert again.status_code == post.response().status, label
            assert (shown or "") in again.text, label
        assert sorted(type for _, _, type in self.work() - before) == sorted(does), label
        self.sent.append((template, label))
        self.routes.add("/" + resolve(urlsplit(post.url).path).route if "oidc" not in post.url else "")
        return shown

    def fill(self, **fields):
        within = self.page.locator("dialog[open]") if self.page.locator("dialog[open]").count() else self.page
        for name, value in fields.items():
            within.locator(f"[name={name}]:visible").fill(value)


def keys_and_projects(walk, page):
    page.goto(f"{SETTINGS}/keys/")
    walk.fill(name="agent")
    walk.send("settings/keys.html", "Make key", shows="Copy the key", does=["project.key.added"], secret="#token")
    button(page, "Revoke agent").dblclick()
    walk.send("settings/keys.html", "Revoke key", shows="Revoked agent", does=["project.key.revoked"])
    page.goto(f"{SETTINGS}/projects/")
    walk.fill(name="billing")
    made = ["project.created", "project.member.added"]
    walk.send("settings/projects.html", "Create project", shows="Created billing", does=made)


def targets(walk, page):
    template = "settings/notifications.html"
    page.goto(f"{SETTINGS}/notifications/")
    walk.fill(name="Pager", url=f"http://127.0.0.1:{free_port()}/")
    page.get_by_label("Kind").select_option("webhook")
    walk.send(template, "Add target", shows="Copy the signing", does=["project.target.added"], secret=".once code")
    walk.send(template, "Send a test", shows="on its way", does=["delivery"])
    button(page, "Change what Pager hears of").dblclick()
    walk.fill(groups="finance")
    walk.send(template, "Save", shows="Changed what Pager", does=["project.target.changed"])
    button(page, "Remove Pager").dblclick()
    walk.send(template, "Remove target", shows="Removed Pager", does=["project.target.removed"])
    walk.fill(under="https://agent.example.com/wake")
    walk.send(template, "Allow prefix", shows="Copy the signing", does=["project.target.added"], secret=".once code")


def slack_links(walk, page, slack):
    template = "settings/slack.html"
    page.goto(f"{SETTINGS}/slack/")
    walk.fill(name="On call", bot_token=BOT_TOKEN, app_token=APP_TOKEN, channel="#approvals")
    walk.send(template, "Add channel", shows="Added On call", does=["project.target.added"])
    page.goto(f"{SETTINGS}/slack/")
    walk.send(template, "Show details and decide in Slack", shows="are on", does=["project.target.changed"])
    command = walk.send(template, "Link my account", shows="Send this in Slack", secret="#code")
    slack.send(eventually(lambda: slack.sockets)[0], *slack.command("U1", command.removeprefix("/foldline ")))
    eventually(lambda: slack.private)
    page.goto(f"{SETTINGS}/slack/")
    walk.send(template, "Unlink", shows="Unlinked", does=["project.user.slack_unlinked"] * 2)  # In both projects.


def runs(walk, page):
    api, template = walk.server.api(), "approvals/run_controls.html"
    api.append("r", ORDER, total(1))
    page.goto("/p/default/runs/r/")
    walk.send(template, "Pause", shows="Resume", does=["console.paused"])
    walk.send(template, "Resume", shows="Pause", does=["console.resumed"])
    for opener, label, type in (
        ("Note", "Add the note", "console.noted"),
        ("Revert", "Revert the state", "console.noted"),
        ("Halt", "Halt the run", "console.halted"),
    ):
        button(page, opener).dblclick()
        walk.fill(reason=f"Why I chose {opener}")
        walk.send(template, label, shows=re.compile(rf"\b{api.read('runs/r')['last_seq'] + 1} events"), does=[type])
    button(page, "Fork").dblclick()
    walk.fill(at="1")
    walk.send(
        "runs/inspector/fork.html", "Create the fork", shows="Forked from", does=["state.changed", "console.forked"]
    )

    page.goto("/p/default/import/")
    log = {"name": "a.jsonl", "mimeType": "text/plain", "buffer": b'{"type": "run.completed", "run": "old"}'}
    page.locator("[type=file]").set_input_files(log)
    expect(button(page, "Import 1 event")).to_be_enabled()
    walk.send("runs/upload_form.html", "Import", shows="imported from", does=["run.completed"])


def decisions(walk, page):
    walk.server.api().ask("asks", "a", tool="mail")
    page.goto(INBOX)
    walk.send("approvals/card/answer.html", "Approve", shows="Approved by", does=["approval.approved"])
    walk.server.api().ask("asks", "b", tool="mail")
    page.locator("[name=card]").check()
    walk.send("approvals/inbox.html", "Reject selected", shows="logged on 1 of 1", does=["approval.rejected"])


def grants_and_stand_ins(walk, page):
    walk.server.api("approver").decide(walk.server.api().ask("asks", "g", tool="test"), grant={"scope": "run"})
    page.goto(f"{INBOX}grants/")
    walk.send("approvals/grants.html", "Revoke", shows="is revoked", does=["project.grant.revoked"])
    page.goto(f"{INBOX}stand-ins/")
    page.get_by_label("Who").select_option("second")
    walk.fill(last_day=str(date.today() + timedelta(days=2)))
    walk.send("approvals/stand_ins.html", "Name stand-in", shows="stands in for you", does=["project.stand_in.named"])
    walk.send("approvals/stand_ins.html", "End", shows="has ended", does=["project.stand_in.ended"])


def policy_and_data(walk, page):
    page.goto(f"{SETTINGS}/policy/?from=starter")
    walk.send("approvals/policy/editor.html", "Save", shows="Version 1 is in force.", does=["project.policy.saved"])
    page.goto(f"{SETTINGS}/data/")
    walk.fill(mask_paths="/pin")
    walk.send("settings/data.html", "Save masks", shows="Saved.", does=["project.masks.changed"])
    walk.fill(retention_days="30")
    walk.send("settings/data.html", "Save retention", shows="Saved.", does=["project.retention.changed"])
    page.goto(f"{SETTINGS}/prices/")
    walk.fill(model="ours", input="1", output="2")
    walk.send("settings/prices.html", "Save price", shows="Saved.", does=["project.price.saved"])
    walk.send("settings/prices.html", "Remove", shows="Removed.", does=["project.price.removed"])


def reducers(walk, page):
    walk.server.api().ask("asks", "c", tool="mail", args={"id": 1})
    page.goto(f"{SETTINGS}/reducers/?run=asks&at={walk.server.api().read('runs/asks/approvals/c')['seq']}")
    walk.send("runs/reducers/editor.html", "Save", shows="Version 1 is in force", does=["project.reducers.saved"])
    page.goto(f"{INBOX}asks/c/")
    button(page, "Edit").click()
    before = walk.work()
    with page.expect_response("**/expected/") as typed:
        page.locator("[name=args]").fill("{}")
    assert (typed.value.status, walk.work()) == (200, before)
    walk.routes.add("/" + resolve(urlsplit(typed.value.url).path).route)


def invite(walk, page):
    template = "settings/members.html"
    page.goto(f"{SETTINGS}/members/")
    walk.fill(name="omar@example.com")
    added = ["project.member.added", "project.user.link_issued"]
    walk.send(template, "Add member", shows="Send this link", does=added, secret="#link")
    button(page, "Edit omar@example.com").dblclick()
    walk.fill(groups="ops")
    walk.send(template, "Save", shows="Saved omar", does=["project.member.changed"])
    button(page, "Edit omar@example.com").click()
    return walk.send(template, "Password link", shows="Send this link", does=added[1:], secret="#link")


def sign_out(walk, page):
    page.goto("/")
    page.locator(".bar summary").click()
    walk.send("base.html", "Sign out", shows="Username")


def account(walk, page):
    runs_page, code_page = "Overview", "recovery codes"
    walk.fill(password1=OLD, password2=OLD)
    walk.send("account/link.html", "Set password", shows=runs_page, does=["project.user.password_set"])
    page.goto("/accounts/password/change/")
    walk.fill(oldpassword=OLD, password1=NEW, password2=NEW)
    walk.send(ALLAUTH, "Change Password", shows="successfully changed", does=["project.user.password_set"])
    page.goto("/accounts/reauthenticate/")
    walk.fill(password=NEW)
    walk.send(ALLAUTH, "Confirm", shows=runs_page)
    page.goto("/accounts/2fa/totp/activate/")
    walk.fill(code=code_of(page.locator("#authenticator_secret").input_value()))
    walk.send(ALLAUTH, "Activate", shows="Unused codes", does=["project.user.second_factor_added"])
    page.goto("/accounts/2fa/recovery-codes/generate/")
    walk.send(ALLAUTH, "Generate", shows="Unused codes")
    codes = page.locator("#recovery_codes").input_value().split()

    sign_out(walk, page)
    walk.fill(login="omar@example.com", password=NEW)
    walk.send("account/login.html", "Sign in", shows=code_page)
    walk.send("mfa/authenticate.html", "Cancel", shows="Username")
    walk.fill(login="omar@example.com", password=NEW)
    button(page, "Sign in").click()
    expect(page.get_by_text(code_page)).to_be_visible()
    walk.fill(code=codes[0])
    walk.send("mfa/authenticate.html", "Sign in", shows=runs_page)
    page.goto("/accounts/2fa/reauthenticate/")
    walk.fill(code=codes[1])
    walk.send("mfa/reauthenticate.html", "Confirm", shows=runs_page)
    page.goto("/accounts/2fa/totp/deactivate/")
    walk.send(ALLAUTH, "Deactivate", shows="deactivated", does=["project.user.second_factor_removed"])
    sign_out(walk, page)
    walk.send("socialaccount/button.html", "Continue with", shows=runs_page, does=["project.user.linked"])


def removal(walk, page, theirs):
    walk.page = page
    page.goto(f"{SETTINGS}/members/")
    button(page, "Edit omar@example.com").click()
    button(page, "Remove").dblclick()
    walk.send("settings/members.html", "Remove member", shows="Removed omar", does=["project.member.removed"])
    walk.page = theirs
    theirs.reload()
    walk.send("account/no_project.html", "Sign out", shows="Username")


def test_every_form_does_its_work_once(site, serve, visit):
    with Provider() as provider, Slack() as slack:
        provider.claims = {"sub": "u-1", "email": "omar@example.com", "email_verified": True}
        oidc = {"ISSUER": provider.url, "CLIENT_ID": CLIENT_ID, "CLIENT_SECRET": CLIENT_SECRET}
        env = {f"FOLDLINE_OIDC_{name}": value for name, value in oidc.items()}
        server = serve(site, NO_PROXY="localhost,127.0.0.1", FOLDLINE_SLACK_API=slack.url, **env)
        page = visit(server, "/", "admin")
        walk = Walk(server, page)
        for part in (keys_and_projects, targets, runs, decisions, grants_and_stand_ins, policy_and_data, reducers):
            part(walk, page)
        slack_links(walk, page, slack)
        walk.watch(theirs := visit(server, invite(walk, page), None))
        account(walk, theirs)
        removal(walk, page, theirs)
        provider.shutdown()

    assert list(forms_left_out(set(walk.sent))) == []
    taking_posts = {route.split()[-1] for route, callers in routes.PAGES.items() if "POST" in route and callers}
    assert taking_posts - {re.sub(r"<\w+:", "<", route) for route in walk.routes} == set()
