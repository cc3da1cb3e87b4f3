"""The runs that match some filters, newest first, at a cost that does not grow with the project.

The index of one filter gives the newest runs that it matches, up to `REACH` of them, and the others are
tried on those alone. So a rare combination can give a short page that still has a next one.

A question about state is tried outside the database, for a limited time. To read many runs, call `look` first.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from django.db.models import Exists, Max, Min, OuterRef, Q, QuerySet

from accounts.models import Project
from runs.core.problems import Problem
from runs.core.run_filters import QUIET_AFTER, RunFilters
from runs.core.state_search.looked import Looked
from runs.core.text import label
from runs.models import PROJECT_LOG, Facet, Failure, Finding, Run, RunUsage
from runs.selectors import state_search
from runs.store import facets, failures

REACH = 2000
MOST_CHOICES = 200
NEWEST = 2**62
_MOST_WORDS = 12
_SILENT = ("quiet", "unfinished")  # Both are running. An unfinished run is a quiet one that was imported.


class RunPage(NamedTuple):
    runs: list[Run]
    next: int | None  # Give it back as `before`.
    looked: Looked | None = None  # For a question about state.


def page(project: Project, filters: RunFilters, before: int, limit: int) -> RunPage:
    above, before = _id_range(project, filters, before)
    narrowest = _narrowest(project, filters, above, before)
    last, *beyond = list(narrowest[REACH - 1 : REACH + 1]) or [above + 1]
    # The range repeats what `narrowest` says, but keeps PostgreSQL from reading every run for a rare word.
    runs = candidates(project, filters).filter(named(filters.q), pk__in=narrowest[:REACH], pk__gte=last, pk__lt=before)
    following, looked = last if beyond else None, None
    if filters.state:
        ids = _newest_first(runs)
        looked = state_search.on_runs(project, filters.state, ids, filters.now, limit + 1)
        following = ids[looked.tried] + 1 if looked.untried else following
        runs = Run.objects.filter(state_search.among(looked.passing))
    found = list(runs.order_by("-pk")[: limit + 1])
    if len(found) > limit:
        return RunPage(found[:limit], found[limit - 1].pk, looked)
    return RunPage(found, following, looked)


def full_page(project: Project, filters: RunFilters, before: int, limit: int) -> RunPage:
    """A page that is full unless the runs are at an end, however many queries that takes.

    A question about state costs too much for that, so its page may be short and still have a next.
    """
    if filters.state:
        return page(project, filters, before, limit)
    found = RunPage([], before)
    while found.next is not None and len(found.runs) < limit:
        more = page(project, filters, found.next, limit - len(found.runs))
        found = RunPage(found.runs + more.runs, more.next)
    return found


def look(project: Project, filters: RunFilters) -> RunFilters:
    """Try the filters' question about state on the newest runs first, for as long as a page can wait.

    Give the result to `matching`, and say how far its `looked` got: pages with `parts/looked_at_state.html`,
    replies with `as_json`. With no such question it costs nothing, and `looked` is None.
    """
    if not filters.state or filters.looked:
        return filters
    looked = state_search.on_runs(project, filters.state, _newest_first(candidates(project, filters)), filters.now)
    return replace(filters, look=(replace(filters, look=None), looked))


def matching(project: Project, filters: RunFilters) -> QuerySet[Run]:
    """The runs that pass every filter but `q`. Narrow it to a bounded set before reading it.

    Without `look`, nobody would say that runs were left out, so then it raises a Problem rather than leave any.
    """
    runs = candidates(project, filters)
    if not (looked := look(project, filters).looked):
        return runs
    if looked.untried and not filters.looked:
        done = f"{looked.tried:,} of {looked.total:,} runs"
        raise Problem("catching_up", f"Foldline has looked at the state of {done}. Try again shortly.", status=503)
    if looked.unreadable and not filters.looked:
        detail = f"The state of the run {looked.unreadable[0]} cannot be read. Run: foldline verify"
        raise Problem("unavailable", detail, status=503)
    return runs.filter(state_search.among(looked.passing))


def with_id(project: Project, filters: RunFilters, slug: str) -> Sequence[Run]:
    """The run with this id, if it passes every filter but `q`."""
    runs = list(candidates(project, filters).filter(slug=slug))
    if runs and filters.state and not state_search.on_runs(project, filters.state, [runs[0].pk], filters.now).passing:
        return []
    return runs


def candidates(project: Project, filters: RunFilters) -> QuerySet[Run]:
    """The runs that pass every filter but `q` and those about state."""
    runs = Run.objects.filter(_started(filters), project=project).exclude(slug=PROJECT_LOG)
    if filters.status in _SILENT:
        long_ago = filters.now - QUIET_AFTER
        runs = runs.filter(Q(updated__lt=long_ago) | Q(via__isnull=False, last_time__lt=long_ago), status="running")
        if filters.status == "unfinished":
            runs = runs.exclude(via=None)
    elif filters.status:
        runs = runs.filter(status=filters.status)
    if filters.errors:
        runs = runs.filter(errors__gt=0) if filters.errors == "any" else runs.filter(errors=0)
    if filters.active_since is not None:
        runs = runs.filter(last_time__gte=filters.active_since)
    for kind, value in filters.having:
        runs = runs.filter(_has(kind, value))
    for kind in filters.without:
        runs = runs.filter(_has(kind, ""))
    if filters.unpriced:
        runs = runs.filter(Exists(RunUsage.objects.filter(run=OuterRef("pk"), unpriced_calls__gt=0)))
    if filters.asked:
        runs = runs.filter(Exists(_facets("asked")))
    if filters.finding:
        runs = runs.filter(Exists(_findings(filters).filter(run=OuterRef("pk"))))
    for group in filters.failure:
        runs = runs.filter(pk__in=failures.counted().filter(project=project, group=group).values("run"))
    for group in filters.failed_of:
        fatal = Failure.objects.filter(project=project, group=group, is_fatal=True)
        runs = runs.filter(pk__in=fatal.values("run"), status="failed")
    if filters.origin:
        runs = runs.filter(Q(parent=filters.origin) | Q(forked_from=filters.origin))
    return runs


def last_activity(run: Run) -> int:
    """When a run was last active. For an import, that is the log's own last time and not the time of the import."""
    return min(run.last_time, run.updated) if run.via else run.updated


def is_quiet(run: Run, now: int) -> bool:
    return run.status == "running" and last_activity(run) < now - QUIET_AFTER


def choices(project: Project, kind: str) -> list[str]:
    return facets.of_project(project, kind, MOST_CHOICES)


def named(text: str) -> Q:
    parts = [label(word) for word in text.split()[:_MOST_WORDS]]
    return Q(*(Q(slug__icontains=part) | Q(name__icontains=part) for part in parts))


def _newest_first(runs: QuerySet[Run]) -> list[int]:
    return list(runs.order_by("-pk").values_list("pk", flat=True))


def _started(filters: RunFilters) -> Q:
    bounds = {"first_time__gte": filters.since, "first_time__lt": filters.until}
    return Q(**{name: moment for name, moment in bounds.items() if moment is not None})


def _has(kind: str, value: str) -> Q:
    """An empty value stands for none. A model is known by a reply, which may state no usage, or by usage.

    A run with calls that name no model, or no agent, counts as having none too, since that group holds their cost.
    """
    found = Q(Exists(_facets(kind).filter(value=value))) if value else ~Q(Exists(_facets(kind)))
    is_in_usage = kind == "model" or (kind == "agent" and not value)
    return found | Q(Exists(RunUsage.objects.filter(run=OuterRef("pk"), **{kind: value}))) if is_in_usage else found


def _facets(kind: str) -> QuerySet[Facet]:
    return Facet.objects.filter(run=OuterRef("pk"), kind=kind)


def _findings(filters: RunFilters) -> QuerySet[Finding]:
    return Finding.objects.all() if filters.finding == "any" else Finding.objects.filter(kind=filters.finding)


def _id_range(project: Project, filters: RunFilters, before: int) -> tuple[int, int]:
    """The ids between which the runs of the chosen time lie, read from the index alone."""
    if not (started := _started(filters)):
        return 0, before
    ends = Run.objects.filter(started, project=project).aggregate(low=Min("pk"), high=Max("pk"))
    return (ends["low"] - 1, min(before, ends["high"] + 1)) if ends["low"] else (0, 0)


def _narrowest(project: Project, filters: RunFilters, above: int, before: int) -> QuerySet[Any, int]:
    """The ids of the runs that pass the filter which is likely to be the narrowest."""

    def ids(rows: QuerySet[Any], column: str) -> QuerySet[Any, int]:
        return rows.filter(**{f"{column}__gt": above, f"{column}__lt": before}).values_list(column, flat=True)

    runs = Run.objects.filter(project=project)
    if filters.origin:
        children, forks = (ids(runs.filter(**{link: filters.origin}), "id") for link in ("parent", "forked_from"))
        return children.union(forks).order_by("-id")
    if groups := filters.failed_of or filters.failure:
        in_group = Failure.objects.filter(project=project, group=groups[0])
        return ids(in_group.distinct(), "run_id").order_by("-run_id")
    if filters.finding:
        return ids(_findings(filters).distinct(), "run_id").order_by("-run_id")
    for kind, value in filters.having:
        having = ids(Facet.objects.filter(project=project, kind=kind, value=value), "run_id")
        if kind == "model":
            having = having.union(ids(RunUsage.objects.filter(project=project, model=value), "run_id"))
        return having.order_by("-run_id")
    status = "running" if filters.status in _SILENT else filters.status
    return ids(runs.filter(status=status) if status else runs, "id").order_by("-id")
