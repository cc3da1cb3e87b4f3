"""The policy editor."""

import re

import pytest
from django.core.management import CommandError, call_command

from approvals import policies
from approvals.core.policy_file import BadPolicy
from approvals.models import PolicyVersion
from approvals.views.policy import starter
from tests.approvals.helpers import rule
from tests.support.console import HTMX, TWO_ABOVE_500, field, words

EDITOR = "/p/default/settings/policy/"
ALLOW_ALL = '[[rule]]\nname = "all"\naction = "allow"\n'


def save(person, text, base):
    return person.pages.post(EDITOR, {"text": text.replace("\n", "\r\n"), "base": base, "save": "1"}, follow=True)


def test_the_starter_is_one_click_away_and_in_force_only_once_saved(project, runtime, admin):
    link = re.search(r'href="([^"]+)">Use the starter policy', admin.pages.get(EDITOR).text)[1]
    draft = field(admin.pages.get(link), "text")
    assert draft == starter()
    assert policies.latest(project) is None

    assert "Version 1 is in force." in words(save(admin, draft, 0))
    assert (policies.latest(project).text, policies.latest(project).by) == (starter(), "user:admin")
    assert runtime.ask("r", "a", tool="Read", args={"file_path": "a.py"})["status"] == "approved"
    assert runtime.ask("r", "b", tool="Bash", args={"command": "rm -rf /"})["risk"] == "high"


def test_a_broken_policy_names_every_line_replaces_nothing_and_keeps_the_draft(project, admin):
    policies.save(project, ALLOW_ALL, by="cli")
    draft = '\n[[rule]]\nname = "</textarea>"\naction = "permit"\nwhen = "args.amount >"\naprovers = 2\n'

    refused = save(admin, draft, 1)

    said = words(refused, 422)
    assert all(each in said for each in ("Line 4 action must", "Line 5 when is not valid", "Line 6 Unknown key"))
    assert field(refused, "text") == draft
    assert save(admin, "# \0", 1).status_code == 422
    assert policies.latest(project).text == ALLOW_ALL


def test_the_preview_sets_the_draft_beside_the_policy_in_force(project, runtime, admin):
    policies.save(project, TWO_ABOVE_500, by="cli")
    runtime.ask("r", "large", tool="refund", args={"amount": 900})
    runtime.ask("r", "status", change={"merge": {"order": {"status": "void"}}})
    runtime.append("r", {"type": "tool.called", "data": {"tool": "mail", "args": {"to": "dana"}}})
    runtime.append("r", {"type": "tool.called", "data": {"tool": "deploy"}})
    draft = "\n".join(
        f'[[rule]]\nname = "{name}"\n{match}\naction = "{action}"'
        for name, match, action in (
            ("refunds", 'tool = "refund"', "allow"),
            ("no mail", 'tool = "mail"', "deny"),
            ("orders", "when = \"'/order/status' in paths\"", "deny"),
        )
    )

    said = words(admin.pages.post(EDITOR, {"text": draft}, headers=HTMX))

    differing, _, same = said.partition("1 treated the same")
    assert "allow 0 → 1review 4 → 1deny 0 → 2" in differing
    assert "review high risk, 2 people, finance large refunds allow looser refunds" in differing
    assert 'mail call in r to: "dana" review low risk mail deny no mail' in differing
    assert "no rule deny orders" in differing
    assert "deploy call in r" in same
    assert policies.latest(project).version == 1


def test_a_quorum_that_cannot_be_met_is_warned_of_before_and_after_saving(admin, approver):
    warning = "needs 2 approvers in the group finance, and the project has 1"
    assert warning in words(admin.pages.post(EDITOR, {"text": TWO_ABOVE_500, "base": 0}))
    assert warning in words(save(admin, TWO_ABOVE_500, 0))


def test_a_save_does_not_unknowingly_replace_someone_elses(project, admin):
    policies.save(project, TWO_ABOVE_500, by="user:second")
    previewed = admin.pages.post(EDITOR, {"text": ALLOW_ALL, "base": 0})

    refused = save(admin, ALLOW_ALL, field(previewed, "base"))

    assert "Not saved. Version 1 was saved by second while you were editing" in words(refused, 409)
    assert "Version 2 is in force." in words(save(admin, field(refused, "text"), field(refused, "base")))


def test_an_earlier_version_can_be_read_and_taken_up_again(project, admin):
    policies.save(project, ALLOW_ALL, by="cli")
    policies.save(project, ALLOW_ALL.replace("allow", "deny"), by="cli")
    assert "Version 2 in force" in words(admin.pages.get(EDITOR))
    assert '−action = "allow"+action = "deny"' in words(admin.pages.get(f"{EDITOR}2/"))
    assert field(admin.pages.get(EDITOR, {"from": 1}), "text") == ALLOW_ALL
    assert [admin.pages.get(EDITOR + end).status_code for end in ("3/", "?from=3", "?from=x")] == [404, 404, 422]


def test_only_an_admins_post_saves(project, admin, approver, outsider):
    assert [save(person, ALLOW_ALL, 0).status_code for person in (approver, outsider)] == [403, 404]
    admin.pages.get(EDITOR, {"text": ALLOW_ALL, "base": 0, "save": 1})
    admin.pages.post(EDITOR, {"base": 0, "save": 1})
    assert policies.latest(project) is None


def preview(person, text, **form):
    return words(person.pages.post(EDITOR, {"text": text, **form}, headers=HTMX))


def test_a_stored_policy_with_a_newly_found_mistake_keeps_working_but_is_not_saved_again(project, runtime, admin):
    old = rule("deny", tool="Bash", when="args.command.lowerAscii() == 'rm'") + rule("allow", approvers=2)
    PolicyVersion.objects.create(project=project, version=1, text=old, by="cli")

    assert runtime.ask("r", "a", tool="Bash", args={"command": "ls"})["status"] == "rejected"
    assert runtime.ask("r", "b", tool="Read")["status"] == "approved"
    assert "2 mistakes" in words(admin.pages.get(EDITOR))
    assert save(admin, old + "\n", 1).status_code == 422
    with pytest.raises(BadPolicy):
        policies.save(project, old + "\n", by="cli")


def test_the_command_finds_an_unknown_function(project, tmp_path):
    (tmp_path / "p.toml").write_text(rule("deny", when="tool.startswith('a')"))
    with pytest.raises(CommandError, match="Did you mean 'startsWith'"):
        call_command("policy", "check", tmp_path / "p.toml")


@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"risk": "medium"}, "review medium risk, finance looser"),
        ({"group": "interns"}, "review high risk, interns looser"),
        ({"risk": "low", "approvers": 2}, "review low risk, 2 people, finance looser"),
        ({"expires_in": "2h", "escalate_after": "90s"}, "finance · expires in 2h 0m, escalates after 1m 30s review"),
    ],
)
def test_the_preview_shows_every_change_to_a_review(project, runtime, admin, change, shown):
    terms = {"risk": "high", "group": "finance"}
    policies.save(project, rule("review", **terms), by="cli")
    runtime.ask("r", "a", tool="refund")
    assert shown in preview(admin, rule("review", **terms | change))


def test_the_preview_shows_each_changed_limit_with_the_runs_that_it_would_affect(project, runtime, admin):
    calls = [{"type": "tool.called", "data": {"tool": "read", "args": {"page": page}}} for page in range(4)]
    runtime.append("short", calls[0])
    runtime.append("long", *calls)
    runtime.append("limited", {"type": "run.started", "data": {"budget": {"steps": 1}}}, *calls)

    said = preview(admin, "[budget]\nsteps = 2")
    assert "steps 1 recent run would have been halted: long no limit 2 On recent" in said

    policies.save(project, "[budget]\nsteps = 2\ntokens = 5000\nrepeats = 3", by="cli")
    said = preview(admin, "[budget]\nsteps = 10\nrepeats = 3")
    assert "steps 1 recent run would have gone on past the limit in force: long 2 10 looser" in said
    assert "tokens It makes no difference to the recent runs. 5,000 no limit looser On recent" in said
