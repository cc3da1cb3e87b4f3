"""How a draft policy would have treated a project's recent requests, calls and runs, beside the policy in force."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple

from django.db.models import Q

from accounts.models import Project
from approvals import policies
from approvals.core.policy import Policy, Subject, paths_of
from approvals.core.terms import RISKS, Terms
from approvals.models import ApprovalRow
from runs.core import times
from runs.core.events import records
from runs.core.fold import budget
from runs.core.json.diff import Change
from runs.core.json.values import as_text, loads
from runs.models import PROJECT_LOG, Entry, Run, StoredRecord
from runs.store import hidden

RECENT = 100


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
        is_other_review = draft.action == "review" and (now.risk, now.group) != (draft.risk, draft.group)
        return now.strictness != draft.strictness or is_other_review or self.has_other_times

    @property
    def has_other_times(self) -> bool:
        now, draft = self.now, self.draft
        is_other = (now.expires_in, now.escalate_after) != (draft.expires_in, draft.escalate_after)
        return now.action == draft.action == "review" and is_other

    @property
    def is_looser(self) -> bool:
        """Whether it is looser in any way: a lower risk can be decided in a batch, another group has other people."""
        now, draft = self.now, self.draft
        opens_up = now.group not in (None, draft.group) or RISKS.index(draft.risk) > RISKS.index(now.risk)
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
    cases = [*_requests(project), *_calls(project)]
    trials = [PolicyComparison(case, current.terms_for(case.subject), draft.terms_for(case.subject)) for case in cases]
    return sorted(trials, key=lambda trial: (trial.is_looser, trial.differs, trial.case.recorded), reverse=True)


def compare_budgets(project: Project, draft: Policy) -> list[BudgetComparison]:
    """Each limit that the draft changes, with the runs that only one of the two policies would halt for it."""
    current = policies.in_force(project).budget
    names = [name for name in budget.NAMES if current.get(name) != draft.budget.get(name)]
    live = Run.objects.filter(project=project, via=None).exclude(slug=PROJECT_LOG).order_by("-pk")
    meters = [(slug, loads(meter)) for slug, meter in live.values_list("slug", "budget")[:RECENT]] if names else []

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


def _requests(project: Project) -> Iterator[Case]:
    for row in ApprovalRow.objects.filter(project=project).order_by("-pk")[:RECENT]:
        approval, request = row.approval, row.approval.request
        effects = [Change.from_json(each | {"path": each["path"].removeprefix("/state")}) for each in approval.changes]
        asker = (approval.requested_by, approval.actor or "", approval.run)
        paths = paths_of(request.change, effects)
        subject = Subject(request.tool or "", approval.args, *asker, paths, request.decimal_args, request.namespace)
        yield Case(subject, approval.seq, times.micros(approval.requested_at), is_request=True)


def _calls(project: Project) -> Iterator[Case]:
    """Recent calls, without those that name an approval: their request is a case already."""
    calls = Entry.objects.filter(
        hidden.is_visible(), project=project, type="tool.called", approval=None, duplicate_of=None
    )
    places = [Q(run=run, seq=seq) for run, seq in calls.order_by("-recorded").values_list("run", "seq")[:RECENT]]
    for line in StoredRecord.objects.filter(reduce(or_, places)).values_list("line", flat=True) if places else ():
        record = records.decode(line)
        tool, args = as_text(record.data.get("tool")), record.data.get("args")
        asker = (record.by, record.actor or "", record.run)
        paths = paths_of(record.change, ())
        hints = record.data.get("decimal_args"), record.data.get("namespace")
        subject = Subject(tool, {} if args is None else args, *asker, paths, *hints)
        yield Case(subject, record.seq, times.micros(record.recorded_at), is_request=False)
