"""Queries that are written out give what the ORM would."""

import pytest

from accounts import access
from accounts.models import Membership
from approvals import selectors
from approvals.cards import cards_of
from approvals.models import ApprovalRow
from runs.core.problems import Problem


def fields(instance):
    return [getattr(instance, field.attname) for field in instance._meta.concrete_fields]


def test_a_member_is_read_as_stored_and_only_in_their_own_project(approver, viewer, outsider):
    for member in Membership.objects.all():
        who = access.for_member(member.user_id, member.project.name)
        assert (fields(who.user), fields(who.project)) == (fields(member.user), fields(member.project))
        assert (who.by, who.role, list(who.groups)) == (f"user:{member.user.username}", member.role, member.groups)
        assert access.for_member(member.user_id, {"default": "other", "other": "default"}[member.project.name]) is None


def test_an_approval_is_read_as_stored_and_only_under_its_own_names(project, runtime, approver, outsider):
    outsider.ask("r", "theirs", tool="refund")
    runtime.ask("r", "a", tool="refund")
    approver.decide(runtime.ask("s", "a", tool="mail"))

    for row in ApprovalRow.objects.all():
        names = row.project, row.run.slug, row.slug
        assert (fields(selectors.get_row(*names)), selectors.get_approval(*names)) == (fields(row), row.approval)
    for run, id, said in [("r", "theirs", "no approval"), ("r", "a\0", "no approval"), ("t\0", "a", "no run")]:
        with pytest.raises(Problem, match=said):
            selectors.get_approval(project, run, id)


@pytest.mark.parametrize("asking", [{"tool": "refund"}, {"change": {"merge": {"a": 1}}}])
def test_a_card_recalls_the_last_three_decisions_on_its_tool_in_its_run(project, runtime, approver, asking):
    for id in "abcd":
        approver.decide(runtime.ask("r", id, **asking))
    approver.decide(runtime.ask("r", "other-tool", tool="mail"))
    approver.decide(runtime.ask("s", "other-run", **asking))
    runtime.ask("r", "open", **asking)

    def recalled(id):
        [card] = cards_of(access.for_member(approver.user.pk, "default"), [selectors.get_row(project, "r", id)])
        return "".join(earlier.row.slug for earlier in card.earlier)

    assert [recalled(id) for id in ("open", "c", "a")] == ["dcb", "ba", ""]
