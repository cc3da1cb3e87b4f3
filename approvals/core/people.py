"""Who may decide a request, in their own right or as another's stand-in, and whose votes count."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from approvals.core import model
from approvals.core.model import Approval
from runs.core.problems import Problem, forbidden


class Person(NamedTuple):
    by: str
    groups: Sequence[str] = ()
    # The approvers who have named them as a stand-in for now. Only those people's own groups count.
    stands_for: Sequence["Person"] = ()


def why_cannot_decide(approval: Approval, person: Person) -> Problem | None:
    """Why this person may not decide it, if they may not."""
    if _is_own(approval, person):
        return forbidden("own_request", "This request was made by you or for you. Someone else must decide it.")
    if absent := next((each for each in person.stands_for if _is_own(approval, each)), None):
        name = absent.by.removeprefix("user:")
        detail = f"You stand in for {name}, and this request was made by or for them. Someone else must decide it."
        return forbidden("own_request", detail)
    if not any(_is_in_group(approval, each) for each in (person, *person.stands_for)):
        return forbidden("not_in_group", f"Only members of the group {' or '.join(approval.groups)} may decide this.")
    return None


def may_give_grant(approval: Approval, person: Person) -> bool:
    """Whether they could decide such a request as soon as it is made, before it has escalated to other groups."""
    return why_cannot_decide(replace(approval, escalated_to=None), person) is None


def _is_own(approval: Approval, person: Person) -> bool:
    behalf = (approval.request.on_behalf_of or "").strip().lower().removeprefix("user:")
    return person.by.lower() in (approval.requested_by.lower(), f"user:{behalf}")


def _is_in_group(approval: Approval, person: Person) -> bool:
    return not approval.groups or any(group in person.groups for group in approval.groups)


def seats_of(approval: Approval, person: Person) -> list[str]:
    """In whose right a person may decide: their own if they can, else that of those whom they stand in for."""
    if _is_in_group(approval, person):
        return [person.by]
    return [each.by for each in person.stands_for if _is_in_group(approval, each)]


def free_seat(approval: Approval, person: Person) -> str | None:
    """One of those that has not voted yet. A person and their stand-in are one vote."""
    taken = {approval.stand_ins.get(voter, voter) for voter in approval.votes}
    return next((seat for seat in seats_of(approval, person) if seat not in taken), None)


def counted(approval: Approval, deciders: Sequence[Person]) -> Approval:
    """A pending approval with only the votes of those who may decide it now. `deciders` are those with the role."""
    if approval.status != "pending":
        return approval
    entitled = {person.by for person in deciders if _may_still_vote(approval, person)}
    return model.with_voters(approval, [voter for voter in approval.votes if voter in entitled])


def _may_still_vote(approval: Approval, person: Person) -> bool:
    """A vote stands only in the right in which it was cast."""
    absent = [each for each in person.stands_for if each.by == approval.stand_ins.get(person.by)]
    return why_cannot_decide(approval, person._replace(stands_for=absent)) is None
