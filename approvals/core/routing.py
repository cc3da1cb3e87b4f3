"""Which notification targets hear of a change to a request."""

from collections.abc import Collection
from typing import NamedTuple

from approvals.core.model import Approval
from approvals.core.policy import Policy
from approvals.core.terms import Terms
from runs.core.fold.outcomes import ALARMS

# The changes that call people to a request, and the choices of a target that each goes with.
_CALLS = {"requested": ("requested",), "escalated": ("escalated",), "edited": ("requested", "escalated")}


class Route(NamedTuple):
    """A request must fit each of these that is not empty."""

    groups: Collection[str] = ()
    rules: Collection[str] = ()
    risks: Collection[str] = ()

    def takes(self, terms: Terms, escalated_to: str | None) -> bool:
        given = ((terms.group, escalated_to), (terms.rule, *(terms.over or ())), (terms.risk,))
        return all(not wanted or any(each in wanted for each in has) for wanted, has in zip(self, given, strict=True))

    def unknown_to(self, policy: Policy) -> list[str]:
        """The groups and rules that it names and no request can have, as after a typo or a renaming."""
        terms = [rule.terms for rule in policy.rules]
        groups = {group for each in terms for group in (each.group, each.escalate_to)}
        rules = {*(each.rule for each in terms), *(limit.name for limit in policy.limits)}
        return [
            *(each for each in self.groups if each not in groups),
            *(each for each in self.rules if each not in rules),
        ]


def is_wanted(route: Route, notify_on: Collection[str], approval: Approval, change: str) -> bool:
    if change in ALARMS:
        return True
    if not any(kind in notify_on for kind in _CALLS.get(change, ("decided",))):
        return False
    # Those who were called before an edit took it to others still hear how it ended.
    was_theirs = change not in _CALLS and route.takes(approval.first_terms or approval.terms, None)
    return was_theirs or route.takes(approval.terms, approval.escalated_to)
