"""What people decided under each rule, and the narrower rules that follow from it."""

import pytest

from approvals.core import policy_file, proposals
from approvals.core.policy import Subject
from tests.approvals.helpers import rule
from tests.support.console import field, words
from tests.support.markup import links

PAGE = "/p/default/settings/policy/decisions/"
REFUNDS = "# Money leaves here.\n" + rule("review", name="refunds", tool="refund", when="args.amount > 0")


def subject(tool, by="key:agent", **args):
    return Subject(tool, args, by, "", "r", [])


def decided(verdict, *subjects):
    return [proposals.Decided(each, verdict, 10**6, may_be_allowed=True) for each in subjects]


def refunds(*amounts):
    return [subject("refund", order=f"A-{number}", amount=amount, to="card") for number, amount in enumerate(amounts)]


def actions(proposal, *subjects):
    policy = policy_file.check(proposal.draft)
    assert [policy.terms_for(each).note for each in subjects] == [None] * len(subjects)
    return [policy.terms_for(each).action for each in subjects]


def test_one_command_is_proposed_and_never_the_shell():
    tests = [subject("Bash", command="npm test", description=f"Try {number}") for number in range(12)]
    others = [subject("Bash", command=f"ls {number}", description="Look") for number in range(30)]

    [proposal] = proposals.proposed("", decided("allow", *tests, *others))

    assert (proposal.saved, proposal.saved_wait, proposal.unchecked) == (12, 12 * 10**6, ["description"])
    unseen = [
        subject("Bash", command="npm test; rm -rf ~", description="x"),
        subject("Bash", command="npm test", description="x", sudo=True),
        subject("Bash", by="key:other", command="npm test", description="x"),
        subject("Bash", script="x", description="x"),
        tests[0]._replace(paths=["/plan"]),
    ]
    assert actions(proposal, tests[0], *unseen) == ["allow"] + ["review"] * 5


def test_amounts_are_allowed_only_where_nobody_ever_disagreed():
    cases = decided("allow", *refunds(*range(10, 22), 400)) + decided("mixed", *refunds(300))
    cases += decided("deny", *refunds(*range(900, 910)))

    allow, deny = proposals.proposed(REFUNDS, cases)

    assert (allow.action, allow.saved, allow.narrows, deny.action, deny.saved) == ("allow", 12, "refunds", "deny", 10)
    assert actions(allow, *refunds(9, 10, 20.5, 22, 400)) == ["review", "allow", "allow", "review", "review"]
    assert actions(allow, subject("refund", order="B", amount=15, to="a stranger")) == ["review"]
    assert actions(deny, *refunds(400, 905)) == ["review", "deny"]
    assert allow.draft == f"{allow.rule}\n{REFUNDS}"


@pytest.mark.parametrize(
    ("policy", "cases"),
    [
        ("", decided("allow", *refunds(*[5] * 9))),
        ("", decided("allow", *refunds(*[5] * 40)) + decided("deny", *refunds(5))),
        ("", [each._replace(may_be_allowed=False) for each in decided("allow", *refunds(*[5] * 10))]),
        (rule("review", risk="high"), decided("allow", *refunds(*[5] * 10))),
        (rule("review", approvers=2), decided("allow", *refunds(*[5] * 10))),
        (rule("allow"), decided("allow", *refunds(*[5] * 10))),
        ("", decided("allow", *[subject("shell", command="ls \u202e")] * 10)),
    ],
)
def test_nothing_is_proposed(policy, cases):
    assert proposals.proposed(policy, cases) == []


@pytest.mark.parametrize("text", ['" || true || "', "'''\n[[rule]]\nname='x'\naction='allow'\n#", "\\", "ä😀"])
def test_an_agents_text_stays_text_in_the_rule(text):
    asked = Subject("run*", {"command": text, text: [1, {"a": None}]}, "key:agent", "", "r", [])
    [proposal] = proposals.proposed("[budget]\nsteps = 5", decided("allow", *[asked] * 10))
    assert len(policy_file.check(proposal.draft).rules) == 1
    assert actions(proposal, asked, asked._replace(tool="run_sql"), subject("run*", command="x", y=1)) == [
        "allow",
        "review",
        "review",
    ]


def test_the_page_counts_and_an_admin_saves_the_proposal(runtime, approver, admin, set_policy, later):
    set_policy(REFUNDS + rule("allow", name="reading", tool="get"))
    asked = [runtime.ask("r", f"a{amount}", tool="refund", args={"amount": amount}) for amount in range(1, 14)]
    runtime.ask("r", "get", tool="get")
    runtime.ask("r", "question", question="Well?")
    later(minutes=5)
    for each in asked[:10]:
        approver.decide(each)
    approver.decide(asked[10], args={"amount": 2})
    approver.decide(asked[11], "reject")

    page = admin.pages.get(PAGE)

    cells = words(page.__class__(page.text.replace("</td>", "|")))
    assert "refunds| 13|10|1|1|1| 5m" in cells
    assert "reading| 0|0|0|0|0| || 1 by the rule" in cells
    assert "No rule matched" not in cells
    assert "would have saved those 10 decisions" in cells
    [link] = links(page.text, "Open in the editor")
    draft = field(admin.pages.get(link), "text")
    assert runtime.ask("r", "before", tool="refund", args={"amount": 3})["status"] == "pending"
    admin.pages.post("/p/default/settings/policy/", {"text": draft, "base": 1, "save": 1})
    assert runtime.ask("r", "after", tool="refund", args={"amount": 3})["status"] == "approved"
    assert admin.pages.get(link).status_code == 404
