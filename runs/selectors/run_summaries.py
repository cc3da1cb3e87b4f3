"""The summary that a list shows of each run, read for all of its runs at once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Count, Min

from accounts.models import Project
from runs.core.json.values import JsonObject
from runs.models import Facet, Finding, Run
from runs.selectors import costs, run_list
from runs.selectors.runs import summary
from runs.store import failures


class FindingCount(NamedTuple):
    kind: str
    seq: int  # The seq of the first one.
    times: int


@dataclass
class RunSummary:
    run: Run
    is_quiet: bool
    spending: costs.Spending
    findings: list[FindingCount] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    error: str = ""  # The last one of a failed run.
    failure: str = ""  # The id of the group that it failed of.
    forks: int = 0
    children: int = 0
    has_origin: bool = False  # The run that it is a fork or a child of is here to link to.

    @property
    def last_activity(self) -> int:
        return run_list.last_activity(self.run)

    @property
    def tokens(self) -> int:
        return self.run.input_tokens + self.run.output_tokens

    @property
    def duration(self) -> int:
        return self.run.last_time - self.run.first_time

    def as_json(self) -> JsonObject:
        findings = {each.kind: each.times for each in self.findings}
        return summary(self.run, self.spending) | {
            "quiet": self.is_quiet,
            "findings": findings,
            "agents": self.agents,
            "tags": self.tags,
            "failed_of": self.failure or None,
        }


def summaries_of(project: Project, runs: Sequence[Run], now: int) -> list[RunSummary]:
    spending = costs.spending_by_run(runs)
    by_id = {run.pk: RunSummary(run, run_list.is_quiet(run, now), spending[run.pk]) for run in runs}
    if not by_id:
        return []
    facets = Facet.objects.filter(run__in=by_id, kind__in=("agent", "tag"))
    for run_id, kind, value in sorted(facets.values_list("run", "kind", "value")):
        (by_id[run_id].agents if kind == "agent" else by_id[run_id].tags).append(value)
    findings = Finding.objects.filter(run__in=by_id).values_list("run", "kind")
    for run_id, kind, first, times in findings.annotate(first=Min("seq"), times=Count("seq")).order_by("first", "kind"):
        by_id[run_id].findings.append(FindingCount(kind, first, times))
    slugs = [run.slug for run in runs]
    forks, children = (_count_by(project, link, slugs) for link in ("forked_from", "parent"))
    origins = [run.forked_from or run.parent or run.slug for run in runs]
    present = Run.objects.filter(project=project, slug__in=[*slugs, *origins])
    errors = {slug: rest for slug, *rest in present.values_list("slug", failures.LAST_ERROR, failures.FATAL_GROUP)}
    for profile in by_id.values():
        profile.has_origin = (profile.run.forked_from or profile.run.parent) in errors
        profile.error, profile.failure = (each or "" for each in errors.get(profile.run.slug, ("", "")))
        profile.forks, profile.children = forks.get(profile.run.slug, 0), children.get(profile.run.slug, 0)
    return list(by_id.values())


def _count_by(project: Project, column: str, slugs: list[str]) -> dict[str, int]:
    runs = Run.objects.filter(project=project, **{f"{column}__in": slugs})
    if column == "parent":  # A forked session names its origin in both columns, and is no child.
        runs = runs.filter(forked_from=None)
    return dict(runs.values_list(column).annotate(Count("pk")))
