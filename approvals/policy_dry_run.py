"""How a draft policy would have treated a project's recent requests, calls and runs, beside the policy in force."""

import math
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db.models import Q, QuerySet

from accounts import clock
from accounts.models import Project
from approvals import policies, subjects
from approvals.core import limits
from approvals.core.limits import Limit, Past
from approvals.core.policy import Policy, Subject, paths_of
from approvals.core.terms import RISKS, Terms
from approvals.models import ApprovalRow
from runs.core import times
from runs.core.events import records
from runs.core.fold import budget
from runs.core.fold.outcomes import NOT_RUN
from runs.core.json.values import as_text, loads
from runs.models import PROJECT_LOG, Entry, Run, StoredRecord
from runs.selectors import costs
from runs.store import hidden

RECENT = 100
MOST_COUNTED = 5000


class Case(NamedTuple):
    subject: Subject
    seq: int
    recorded: int
    is_request: bool


class PolicyComparison(NamedTuple):
    case: Case
    now: Terms
    draft: Terms

    @property
    def differs(self) -> bool:
        now, draft = self.now, self.draft
        is_other_review = draft.action == "review" and (now.risk, now.group, now.over) != (
            draft.risk,
            draft.group,
            draft.over,
        )
        return now.strictness != draft.strictness or is_other_review or self.has_other_times

    @property
    def has_other_times(self) -> bool:
        now, draft = self.now, self.draft
        is_other = any(
            getattr(now, key) != getattr(draft, key) for key in ("expires_in", "escalate_after", "escalate_to")
        )
        return now.action == draft.action == "review" and is_other

    @property
    def is_looser(self) -> bool:
        """Whether it is looser in any way: a lower risk can be decided in a batch, another group has other people."""
        now, draft = self.now, self.draft
        opens_up = now.group not in (None, draft.group) or RISKS.index(draft.risk) > RISKS.index(now.risk)
        opens_up |= bool(now.group) and draft.escalate_to not in (None, now.escalate_to)
        return draft.strictness < now.strictness or (draft.action == now.action == "review" and opens_up)


class BudgetComparison(NamedTuple):
    name: str
    now: float | None
    draft: float | None
    runs: list[str]  # The recent runs that went past the lower of the two limits, and not past the higher.

    @property
    def is_looser(self) -> bool:
        return self.now is not None and (self.draft is None or self.draft > self.now)


def dry_run(project: Project, draft: Policy) -> list[PolicyComparison]:
    """Compare a draft with the policy in force. Looser outcomes come first, then other differences, newest first."""
    current = policies.in_force(project)
    watches_succeeded = current.watches_succeeded or draft.watches_succeeded
    requests = ApprovalRow.objects.filter(project=project, is_question=False).order_by("-pk")
    rows = list(requests[:RECENT])[::-1]
    asked = subjects.of_requests(rows, watches_succeeded=watches_succeeded)
    cases = [Case(each, row.seq, times.micros(row.requested_at), True) for row, each in zip(rows, asked, strict=True)]
    before = _counted_before(requests, rows[0], [*current.limits, *draft.limits]) if rows else []

    def terms_under(policy: Policy) -> list[Terms]:
        tried = [_past(row, policy.terms_for(each)) for row, each in zip(rows, asked, strict=True)]
        return limits.replayed(policy.limits, [*before, *tried])

    trials = list(map(PolicyComparison, cases, terms_under(current), terms_under(draft)))
    for case in _calls(project, watches_succeeded):
        trials.append(PolicyComparison(case, current.terms_for(case.subject), draft.terms_for(case.subject)))
    return sorted(trials, key=lambda trial: (trial.is_looser, trial.differs, trial.case.recorded), reverse=True)


def compare_budgets(project: Project, draft: Policy) -> list[BudgetComparison]:
    """Each limit that the draft changes, with the runs that only one of the two policies would halt for it."""
    current = policies.in_force(project).budget
    names = [name for name in budget.NAMES if current.get(name) != draft.budget.get(name)]
    live = Run.objects.filter(project=project, via=None).exclude(slug=PROJECT_LOG).order_by("-pk")
    recent = list(live.defer("minimap")[:RECENT]) if names else []
    meters = [(run.slug, loads(run.budget)) for run in recent]
    if "cost" in names:  # The meter has only the log's own costs.
        spending = costs.spending_by_run(recent)
        for run, (_, meter) in zip(recent, meters, strict=True):
            meter.setdefault("used", {})["cost"] = spending[run.pk].against_budget.dollars or 0

    def halted(name: str, policy_limit: float | None) -> set[str]:
        return {
            slug
            for slug, meter in meters
            if meter.get("used", {}).get(name, 0)
            > budget.tightest(meter.get("limits"), {name: policy_limit}).get(name, math.inf)
        }

    comparisons = []
    for name in names:
        now, drafted = current.get(name), draft.budget.get(name)
        differing = halted(name, now) ^ halted(name, drafted)
        comparisons.append(BudgetComparison(name, now, drafted, [slug for slug, _ in meters if slug in differing]))
    return comparisons


def _counted_before(requests: QuerySet[ApprovalRow], first: ApprovalRow, wanted: Sequence[Limit]) -> list[Past]:
    """The approvals that were in these limits' totals when the first request of the preview was made."""
    if not wanted:
        return []
    since = first.requested_at - timedelta(seconds=max(limit.within for limit in wanted))
    rows = requests.filter(pk__lt=first.pk, requested_at__gt=since, outcome__isnull=False)
    return [_past(row, None) for row in rows[:MOST_COUNTED].iterator(100)][::-1]


def _past(row: ApprovalRow, terms: Terms | None) -> Past:
    approval = row.approval
    counts = approval.was_granted and (bool(approval.claimant) or approval.outcome_at(clock.now()) != NOT_RUN)
    asker = (approval.requested_by, approval.run)
    return Past(approval.request, approval.args, *asker, approval.requested_at.timestamp(), counts, terms)


def _calls(project: Project, watches_succeeded: bool) -> Iterator[Case]:
    """Recent calls, without those that name an approval: their request is a case already."""
    calls = Entry.objects.filter(
        hidden.is_visible(), project=project, type="tool.called", approval=None, duplicate_of=None
    )
    newest = list(calls.order_by("-recorded").values_list("run", "seq")[:RECENT])
    successes = subjects.Successes({run for run, _ in newest} if watches_succeeded else set())
    places = [Q(run=run, seq=seq) for run, seq in newest]
    for run, line in StoredRecord.objects.filter(reduce(or_, places)).values_list("run", "line") if places else ():
        record = records.decode(line)
        tool, args = as_text(record.data.get("tool")), record.data.get("args")
        asker = (record.by, record.actor or "", record.run)
        paths = paths_of(record.change, ())
        hints = record.data.get("decimal_args"), record.data.get("namespace")
        subject = Subject(tool, {} if args is None else args, *asker, paths, *hints)
        subject = subject._replace(succeeded=successes.before(run, record.seq))
        yield Case(subject, record.seq, times.micros(record.recorded_at), is_request=False)
