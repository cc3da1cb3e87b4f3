"""The audit's filters, which the page, the API and the command line share."""

from collections.abc import Mapping
from dataclasses import dataclass, fields

from django.db.models import Q, QuerySet

from accounts.models import Project
from runs.audit.hooks import ApprovalSource
from runs.core.periods import DATE, DAY, parse_bound
from runs.core.problems import Problem
from runs.core.text import label
from runs.evidence.audit_csv import DECISIONS
from runs.models import PROJECT_LOG, Entry, Run
from runs.store import hidden

ANY = "any"
# In these, `Entry.name` is a tool.
TOOL_TYPES = ("tool.called", "tool.result", "approval.requested", "reported.approval.requested")

_VERBS = {"approve": "approved", "reject": "rejected", "answer": "answered"}


@dataclass(frozen=True)
class AuditFilters:
    """Filters as a person typed them. An empty one lets everything through."""

    since: str = ""
    until: str = ""
    run: str = ""
    by: str = ""
    tool: str = ""
    type: str = ""
    decision: str = ""
    outcome: str = ""

    @classmethod
    def of(cls, query: Mapping[str, object]) -> "AuditFilters":
        return cls(**{field.name: label(str(query.get(field.name) or "").strip()) or "" for field in fields(cls)})

    @property
    def given(self) -> dict[str, str]:
        return {name: text for name, text in vars(self).items() if text}

    @property
    def start(self) -> int | None:
        return parse_bound("since", self.since)

    @property
    def end(self) -> int | None:
        """The first microsecond that is left out. A date alone takes that whole day in."""
        end = parse_bound("until", self.until)
        return None if end is None else end + DAY * bool(DATE.fullmatch(self.until))

    def entries(self, project: Project, *, with_project_log: bool = True) -> QuerySet[Entry]:
        """The entries that pass every filter but the period, which `AuditListing` applies together with its paging."""
        runs = Run.objects.filter(project=project).values_list("pk", flat=True)
        if self.run:
            # The run alone says which project it is, and leaves the database one index to choose.
            entries = Entry.objects.filter(run_id__in=list(runs.filter(slug=self.run)))
        else:
            entries = Entry.objects.filter(project=project)
        if not with_project_log:
            entries = entries.exclude(run_id__in=list(runs.filter(slug=PROJECT_LOG)))
        return entries.filter(hidden.is_visible(), *self._conditions())

    def _conditions(self) -> list[Q]:
        conditions = []
        if self.by:
            names = [kind + self.by for kind in ("", "user:", "key:", "policy:", "grant:")]
            conditions.append(Q(by__in=names) | ApprovalSource.installed.by_grants_of(names))
        if self.tool:
            conditions.append(Q(name=self.tool, type__in=TOOL_TYPES) | ApprovalSource.installed.for_tool(self.tool))
        if self.type:
            conditions.append(Q(type__startswith=self.type[:-1]) if self.type[-1] == "*" else Q(type=self.type))
        if self.decision:
            conditions.append(Q(approval__isnull=False, type__in=self._decision_types()))
        if self.outcome:
            conditions.append(ApprovalSource.installed.with_outcome(self.outcome))
        return conditions

    def _decision_types(self) -> list[str]:
        wanted = _VERBS.get(self.decision, self.decision)
        if types := [type for type, decision in DECISIONS.items() if wanted in (decision, ANY)]:
            return types
        raise Problem("bad_parameter", f"decision must be one of: {', '.join([ANY, *DECISIONS.values()])}.")
