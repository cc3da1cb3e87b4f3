"""Reading and applying a policy, with no database."""

import pytest

from approvals.core.policy import Subject
from approvals.core.policy_file import BadPolicy, parse

POLICY = """
[[rule]]
name = "small"
tool = ["refund*", "credit"]
when = "args.amount <= 100"
action = "allow"

[[rule]]
name = "huge"
tool = "refund*"
when = "args.amount > 10000"
action = "review"
approvers = 2
group = "finance"
expires_in = "1h 30m"

[[rule]]
name = "the rest"
tool = "refund*"
action = "allow"

[[rule]]
name = "secrets"
when = 'paths.exists(p, p.startsWith("/secrets")) && by != "key:vault"'
action = "deny"
"""


def terms(tool, args, paths=(), text=POLICY):
    return parse(text, 3).terms_for(Subject(tool, args, "key:agent", "billing", "r", list(paths)))


def test_the_first_matching_rule_wins_and_with_none_one_approver_has_a_day():
    assert terms("refund_order", {"amount": 100.0}).rule == "small"
    assert terms("refund", {"amount": 500}).rule == "the rest"
    assert terms("write", {}, ["/secrets/key"]).action == "deny"
    huge, default = terms("refund", {"amount": 10**30}), terms("email", {})
    assert (huge.approvers, huge.group, huge.expires_in, huge.version) == (2, "finance", 5400, 3)
    assert (default.rule, default.action, default.approvers, default.expires_in) == (None, "review", 1, 86400)


@pytest.mark.parametrize(
    "args", [{}, {"amount": "50"}, {"amount": None}, {"amount": True}, {"amount": 10**400}, [], "x"]
)
def test_a_condition_that_cannot_be_evaluated_never_loosens_the_outcome(args):
    found = terms("refund", args)

    assert (found.rule, found.approvers) == ("huge", 2)
    assert "'small' could not be evaluated" in found.note
    assert terms("credit", args).action == "review"


@pytest.mark.parametrize("when", ["args", "1 / 0 == 1", "nothing(1)", "tool.matches('(')"])
def test_a_condition_that_gives_no_answer_does_not_allow(when):
    assert terms("x", {}, text=f'[[rule]]\nname = "n"\naction = "allow"\nwhen = "{when}"').action == "review"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("aprovers = 2", "Did you mean 'approvers'"),
        ("approvers = 0", "from 1 to 100"),
        ('risk = "severe"', "one of: high, medium, low"),
        ('expires_in = "soon"', "such as"),
        ('when = "args.amount >"', "not valid CEL"),
        ('when = "amount > 5"', "'amount', which does not exist"),
        ('when = "' + "(" * 500 + "true" + ")" * 500 + '"', "nested too deeply"),
        ("tool = []", "must be a glob"),
        ("tool = ", "Not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_line(line, cause):
    with pytest.raises(BadPolicy, match=cause) as refused:
        parse(f'[[rule]]\nname = "a"\naction = "deny"\n\n[[rule]]\nname = "b"\n{line}\naction = "review"')
    assert refused.value.line == 7


def test_every_mistake_is_reported_at_once():
    with pytest.raises(BadPolicy) as refused:
        parse('rules = 1\n[budget]\nsteps = -1\n[[rule]]\nname = "a"\n' + '[[rule]]\nname = "b"\naction = "deny"\n' * 2)
    assert [error.line for error in refused.value.errors] == [1, 3, 4, 10]
