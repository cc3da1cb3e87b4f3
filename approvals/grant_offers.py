"""What a card offers with "approve, and stop asking"."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Count, OuterRef, Q, Subquery
from django.http import QueryDict

from approvals.core import durations, grants
from approvals.core.policy import Policy
from approvals.models import ApprovalRow
from runs.core.json.values import JsonObject
from runs.web import parameters

_LENGTHS = (900, 3600, 8 * 3600, 86400, 7 * 86400)
_USUAL_LENGTH = 3600


class GrantOffer(NamedTuple):
    seen: int  # How often the same request was made before.
    rejected: int
    longest: float

    @property
    def lengths(self) -> list[tuple[str, str, bool]]:
        """Each length that the policy allows, its words, and whether it is the one to start with."""
        allowed = [*(each for each in _LENGTHS if each < self.longest), self.longest]
        usual = min(_USUAL_LENGTH, self.longest)
        return [(f"{each}s", durations.as_text(each), each == usual) for each in allowed]


def of_all(rows: Sequence[ApprovalRow], policy: Policy) -> dict[int, GrantOffer]:
    """For each of these pending requests that a grant may be given with, by its number."""
    wanted = [row.pk for row in rows if policy.longest_grant and grants.why_not_grantable(row.approval) is None]
    same = ApprovalRow.objects.filter(
        signature=OuterRef("signature"), project=OuterRef("project"), pk__lt=OuterRef("pk")
    )
    counts = {
        name: Subquery(same.filter(which).values("signature").annotate(count=Count("pk")).values("count"))
        for name, which in (("seen", Q()), ("rejected", Q(status="rejected")))
    }
    found = ApprovalRow.objects.filter(pk__in=wanted).annotate(**counts).values_list("pk", *counts)
    return {pk: GrantOffer(seen or 0, rejected or 0, policy.longest_grant) for pk, seen, rejected in found}


def chosen_in(form: QueryDict) -> JsonObject:
    return {"scope": form.get("scope"), "for": form.get("for"), "times": parameters.number(form, "times")}
