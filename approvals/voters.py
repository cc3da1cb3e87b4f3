"""Who may decide now. No record of a run says so, so it is looked up whenever votes are counted."""

from collections.abc import Collection, Sequence

from accounts import clock
from accounts.access import Principal
from accounts.models import Project, Role
from approvals.core import people
from approvals.core.model import Approval
from approvals.core.people import Person


def person_of(who: Principal) -> Person:
    if "stands_for" not in who.known:
        who.known["stands_for"] = stands_for(who.project, [who.by]).get(who.by, []) if who.can_decide else []
    return Person(who.by, who.groups, who.known["stands_for"])


def approvers(project: Project, names: Collection[str], *, with_stand_ins: bool = True) -> dict[str, Person]:
    """Those of these people, named as in the log, who have the role to decide."""
    members = project.memberships.filter(user__username__in=_usernames(names), user__is_active=True)
    found = members.exclude(role=Role.VIEWER).values_list("user__username", "groups")
    absent = stands_for(project, names) if with_stand_ins else {}
    return {f"user:{name}": Person(f"user:{name}", groups, absent.get(f"user:{name}", ())) for name, groups in found}


def stands_for(project: Project, names: Collection[str]) -> dict[str, list[Person]]:
    """The approvers whom each of these people stands in for now. That is not passed on."""
    now = clock.now()
    current = project.stand_ins.filter(user__username__in=_usernames(names), starts_at__lte=now, ends_at__gt=now)
    rows = current.order_by("pk").values_list("user__username", "absent__username")
    pairs = [(f"user:{name}", f"user:{other}") for name, other in rows]
    absent = approvers(project, [other for _, other in pairs], with_stand_ins=False) if pairs else {}
    return {by: [absent[other] for name, other in pairs if name == by and other in absent] for by, _ in pairs}


def all_counted(project: Project, approvals: Sequence[Approval]) -> list[Approval]:
    """The approvals with only the votes that count now. It takes no query if no pending one has a vote."""
    pending = [each for each in approvals if each.status == "pending" and each.votes]
    if not pending:
        return list(approvals)
    names = {by for each in pending for by in each.votes}
    deciders = list(approvers(project, names, with_stand_ins=any(each.stand_ins for each in pending)).values())
    return [people.counted(approval, deciders) for approval in approvals]


def counted(project: Project, approval: Approval) -> Approval:
    return all_counted(project, [approval])[0]


def _usernames(names: Collection[str]) -> set[str]:
    return {name.removeprefix("user:") for name in names}
