"""A tool in a namespace has a full name and a bare one, and a rule may have been written for either."""

import pytest

from approvals.core.policy import Subject
from approvals.core.policy_file import check
from tests.approvals.helpers import claim, rule
from tests.support.console import HTMX, answer, words

DELETE = {"tool": "danger.delete", "namespace": "danger", "args": {"path": "a"}}
ALLOW_ALL = rule("allow", name="the rest")


@pytest.mark.parametrize(
    ("policy", "action"),
    [
        *[(rule("deny", tool=glob) + ALLOW_ALL, "deny") for glob in ("danger.delete", "delete", "del*", "danger*")],
        *[(rule("allow", tool=glob), "allow") for glob in ("danger.delete", "delete", "danger.*", "*.delete")],
        (rule("deny", when="tool == 'delete'") + ALLOW_ALL, "deny"),
        (rule("deny", when="tool == 'danger.delete'") + ALLOW_ALL, "deny"),
        (rule("deny", when="tool.endsWith('.delete')") + ALLOW_ALL, "deny"),
        (rule("deny", when="tool.matches('^danger[.]')") + ALLOW_ALL, "deny"),
        (rule("deny", tool="safe.delete") + ALLOW_ALL, "allow"),
        # What these did to the bare name, they still do.
        (rule("allow", tool="dan*"), "review"),
        (rule("allow", when="tool != 'delete'"), "review"),
        (rule("deny", when="tool != 'delete'") + ALLOW_ALL, "allow"),
        (rule("review", tool="dan*") + rule("deny", tool="delete"), "deny"),
        # A condition that excludes either name allows nothing.
        *[
            (rule("allow", when=when), "review")
            for when in (
                "!tool.startsWith('danger')",
                "!tool.matches('^danger[.]')",
                "!tool.contains('ang')",
                "!tool.contains('.')",
                "['danger'].all(each, tool.startsWith(each) == false)",
                "tool in ['read', 'delete'] && !tool.startsWith('danger')",
                "tool != 'delete' && tool != 'danger.wipe'",
            )
        ],
        (rule("allow", tool="delete", when="!tool.startsWith('danger')"), "review"),
        *[
            (rule("allow", when=when), "allow")
            for when in (
                "tool == 'delete' && !has(args.tool)",
                "tool == 'read' || tool == 'delete'",
                "tool.startsWith('del') && tool != 'delete_all'",
                "!tool.startsWith('safe')",
                "tool.startsWith('danger.') && tool != 'danger.wipe'",
            )
        ],
        (rule("deny", when="tool.startsWith('dang')") + ALLOW_ALL, "deny"),
        (rule("deny", when="!tool.startsWith('danger')") + ALLOW_ALL, "deny"),
        # The first rule that matches decides.
        (rule("allow", tool="danger.delete") + rule("deny", tool="delete"), "allow"),
    ],
)
def test_a_rule_is_tried_on_the_name_that_it_was_written_for(policy, action):
    subject = Subject("danger.delete", {}, "key:agent", "", "r", [], namespace="danger")
    assert check(policy).terms_for(subject).action == action


@pytest.mark.parametrize("namespace", [None, "other", "", 1, ["danger"]])
def test_a_dot_alone_makes_no_namespace(runtime, set_policy, namespace):
    set_policy(rule("allow", tool="delete"))
    assert runtime.ask("r", "a", **DELETE | {"namespace": namespace})["status"] == "pending"


def test_an_edit_a_claim_and_a_call_are_judged_like_the_request(runtime, approver, set_policy):
    set_policy(rule("deny", tool="delete", when="args.path == '/'"))
    asked = runtime.ask("r", "a", **DELETE)
    assert "denies" in answer(approver, asked, "review", args='{"path": "/"}').text
    approver.decide(asked)
    set_policy(rule("deny", tool="delete"))
    assert claim(runtime).status_code == 409
    runtime.append("r", {"type": "tool.called", "data": DELETE})
    assert runtime.records("r")[-1]["policy"]["action"] == "deny"


def test_the_preview_tries_the_bare_name_too(runtime, admin):
    runtime.ask("r", "a", **DELETE)
    runtime.append("r", {"type": "tool.called", "data": DELETE})
    page = admin.pages.post("/p/default/settings/policy/", {"text": rule("allow", tool="delete")}, headers=HTMX)
    assert "allow 0 → 2" in words(page)


@pytest.mark.parametrize("when", ["!tool.startsWith('danger')", "!tool.startsWith('danger.')"])
def test_a_condition_that_excludes_the_name_does_not_lower_the_risk(when):
    policy = rule("review", name="the harmless", when=when, risk="low") + rule("review", name="the rest", risk="high")
    subject = Subject("danger.delete", {}, "key:agent", "", "r", [], namespace="danger")
    assert check(policy).terms_for(subject).risk == "high"
