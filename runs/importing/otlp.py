"""Stores the spans of one OTLP request in their runs. A request of an exporter's usual size is one transaction."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import cast

from accounts.models import Project
from runs import log
from runs.core.events.event import Event
from runs.core.events.run_ids import to_run_id
from runs.core.problems import Problem
from runs.formats.readers.otlp.events import link_to
from runs.models import Run, Tombstone, Trace
from runs.store import database
from runs.store.runs import slugs_among, trace_runs
from runs.workers import jobs, pool
from runs.workers.jobs import Chunk, SpanGroup, SpanPlan

_SPANS_A_TRANSACTION = 600  # A larger request is safe to store in parts: a retry skips what is there.

Report = Callable[[Problem], None]


def record_spans(*, project: Project, by: str, body: bytes, is_protobuf: bool, report: Report) -> set[str]:
    """Store spans, and return their traces. `report` is called for each one that is not stored."""
    masker = log.masker_for(project)
    with pool.helping(len(body)):
        parsed = pool.run(jobs.parse_spans, body, is_protobuf, masker.settings)
        plan, chunks = cast(SpanPlan, next(parsed)), cast(Iterator[Chunk], parsed)
        _report_all(plan.errors, report)
        routes = _Routes(project, plan)
        for groups in _in_parts(plan.groups):
            with log.writing(project, by, *(slugs := routes.slugs_of(groups))) as transaction:
                transaction.masker, writers = masker, transaction.open_all(slugs)
                for group, chunk in zip(groups, chunks, strict=False):
                    if (run := routes.run_of(group)) in routes.removed:
                        removal = Problem("removed", f"The run {run} was removed. Use a new conversation id.")
                        for _ in group.ids:
                            report(removal)
                        continue
                    _report_all(chunk.errors, report)
                    writers[run].append_chunk(chunk, id_is_enough=True)
                    for slug, events in routes.links(group, chunk):
                        writers[slug].append([log.Incoming(event, None, True) for event in events])
        next(parsed, None)
    return set(routes.runs)


def _report_all(errors: list[str], report: Report) -> None:
    for detail in errors:
        report(Problem("bad_span", detail))


def _in_parts(groups: list[SpanGroup]) -> Iterator[list[SpanGroup]]:
    start = count = 0
    for end, group in enumerate(groups, 1):
        if (count := count + len(group.ids)) >= _SPANS_A_TRANSACTION or end == len(groups):
            yield groups[start:end]
            start, count = end, 0


class _Routes:
    """Where the spans of a request go."""

    def __init__(self, project: Project, plan: SpanPlan) -> None:
        named = {group.first.trace: group.first.trace for group in plan.groups}
        named |= {trace: claim.run for trace, claim in plan.claimed.items()}
        self.runs = runs = assign_runs(project, {trace: to_run_id(name) for trace, name in named.items()})
        # A trace stays in its first run. An id that it shows later names a run to link to.
        others = {trace: run for trace, claim in plan.linking.items() if (run := to_run_id(claim.run)) != runs[trace]}
        wanted = set(map(self.run_of, plan.groups))
        self.removed = slugs_among(Tombstone, project, [*wanted, *others.values()])
        self._others = {trace: other for trace, other in others.items() if other not in self.removed}
        # The id of an inner agent is not worth a run that holds nothing but the link.
        existing = slugs_among(Run, project, self._others.values()) | wanted
        self._linked_back = {
            trace: other
            for trace, other in self._others.items()
            if other in existing or plan.linking[trace].depth == 0 or runs[trace] == trace
        }
        strays = defaultdict[str, list[str]](list)  # Their log records will need to know where they went.
        for group in plan.groups:
            if (run := self.run_of(group)) != runs[group.first.trace] and run not in self.removed:
                strays[run] += [f"{group.first.trace}-{id}" for id in group.ids]
        assign_runs(project, {key: run for run, keys in strays.items() for key in keys})

    def run_of(self, group: SpanGroup) -> str:
        return to_run_id(group.own_run) if group.own_run else self.runs[group.first.trace]

    def slugs_of(self, groups: list[SpanGroup]) -> set[str]:
        linked = {self._linked_back.get(group.first.trace, "") for group in groups if not group.own_run}
        return {*map(self.run_of, groups), *linked} - self.removed - {""}

    def links(self, group: SpanGroup, chunk: Chunk) -> Iterator[tuple[str, list[Event]]]:
        trace = group.first.trace
        if group.own_run or trace not in self._others:
            return
        if other := self._linked_back.get(trace):
            # A conversation starts and ends with its trace, even one stored in another run.
            lifecycle = [event for event in chunk.events if event.type.startswith("run.")]
            yield other, [*lifecycle, link_to(self.runs[trace], group.first)]
        yield self.runs[trace], [link_to(self._others[trace], group.first)]


def assign_runs(project: Project, wanted: dict[str, str]) -> dict[str, str]:
    """Assign each trace its run. Where two requests race for a new trace, the first insert counts for both."""
    runs = trace_runs(project, list(wanted)) if wanted else {}
    if new := sorted(wanted.keys() - runs.keys()):
        with database.write_transaction():
            rows = [Trace(project=project, trace=trace, run=wanted[trace]) for trace in new]
            Trace.objects.bulk_create(rows, ignore_conflicts=True)
        runs |= trace_runs(project, new)
    return runs
