"""What people have made of each rule's requests of late, and what the policy could learn from that."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import accumulate
from statistics import median_low

from django.db.models import QuerySet
from django.db.models.functions import Length

from accounts import clock
from accounts.models import Project
from approvals import policies, subjects
from approvals.core import grants, proposals
from approvals.core.model import Approval
from approvals.core.policy import Subject
from approvals.core.proposals import Decided, Proposal
from approvals.inbox import DECIDED
from approvals.models import ApprovalRow
from runs.core import limits, times

DAYS = 30
MOST_DECISIONS = 2000  # That proposals rest on.
_MOST_BYTES = 64 * limits.MIB


@dataclass
class RuleStats:
    name: str | None
    is_in_force: bool = False
    counts: Counter[str] = field(default_factory=Counter)  # By what `_ending` gives, and "asked".
    waits: list[int] = field(default_factory=list)

    @property
    def median_wait(self) -> int | None:
        return median_low(self.waits) if self.waits else None

    @property
    def longest_wait(self) -> int | None:
        return max(self.waits, default=None)


def _recent(project: Project) -> QuerySet[ApprovalRow]:
    since = clock.now() - timedelta(days=DAYS)
    return ApprovalRow.objects.filter(project=project, is_question=False, requested_at__gte=since)


def of_rules(project: Project) -> list[RuleStats]:
    """The policy's rules in order, and then the limits, former rules and lack of a rule that requests fell under."""
    found: dict[str | None, RuleStats] = defaultdict(lambda: RuleStats(None))
    policy = policies.in_force(project)
    for rule in policy.rules:
        found[rule.terms.rule].is_in_force = True
    columns = ("rule", "status", "is_edited", "decided_by", "requested_at", "closed_at")
    for name, status, is_edited, by, asked_at, closed_at in _recent(project).values_list(*columns).iterator(2000):
        stats, ending = found[name], _ending(status, is_edited, by or "")
        stats.counts.update([ending, "asked"] if ending not in ("by_policy", "by_grant") else [ending])
        if closed_at and ending in ("approved", "edited", "rejected") and status in DECIDED:
            stats.waits.append(_wait(asked_at, closed_at))
    for name, stats in found.items():
        stats.name = name
        stats.is_in_force |= name is None or any(limit.name == name for limit in policy.limits)
    return list(found.values())


def _ending(status: str, is_edited: bool, by: str) -> str:
    """One that people approved counts as that, even if it has since been withdrawn or run out."""
    if not by.startswith("user:"):
        return f"by_{by.partition(':')[0]}" if by else "undecided"
    return "rejected" if status == "rejected" else "edited" if is_edited else "approved"


def _wait(asked_at: datetime, closed_at: datetime) -> int:
    return times.micros(closed_at) - times.micros(asked_at)


def proposed(project: Project) -> tuple[list[Proposal], int]:
    """The proposals, and how many of the newest decisions they rest on."""
    rows = _recent(project).filter(decided_by__startswith="user:").order_by("-pk")
    sizes = accumulate(rows.values_list(Length("document"), flat=True)[:MOST_DECISIONS])
    decided = list(rows[: sum(total <= _MOST_BYTES for total in sizes)])
    latest, watches_succeeded = policies.latest(project), policies.in_force(project).watches_succeeded
    cases = zip(decided, subjects.of_requests(decided, watches_succeeded=watches_succeeded), strict=True)
    told = [_decided(row.approval, subject) for row, subject in cases]
    return proposals.proposed(latest.text if latest else "", told), len(told)


def _decided(approval: Approval, subject: Subject) -> Decided:
    is_plain = not (approval.edited or approval.is_alarming or approval.masked)
    verdict = "mixed" if not is_plain else "allow" if approval.was_granted else "deny"
    may_be_allowed = grants.why_not_grantable(approval) is None
    wait = _wait(approval.requested_at, approval.closed_at) if approval.status in DECIDED and approval.closed_at else 0
    return Decided(subject._replace(args=approval.request.args), verdict, wait, may_be_allowed)
