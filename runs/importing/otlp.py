"""Stores the spans of one OTLP request: every run that they belong to, in one transaction."""

from collections import defaultdict
from collections.abc import Callable

from accounts.models import Project
from runs import log
from runs.core.events.event import Event
from runs.core.events.run_ids import to_run_id
from runs.core.problems import Problem
from runs.formats.readers.otlp.events import event_id_of, events_of, link_to
from runs.formats.readers.otlp.spans import Span, claims, own_run
from runs.models import Run, Tombstone, Trace
from runs.store import database
from runs.store.runs import slugs_among, trace_runs


def record_spans(*, project: Project, by: str, spans: list[Span], report: Callable[[Problem], None]) -> None:
    """Store spans. `report` is called for each one that is not stored."""
    claimed = claims(spans)
    named = {span.trace: span.trace for span in spans} | {trace: claim.run for trace, claim in claimed.items()}
    runs = assign_runs(project, {trace: to_run_id(name) for trace, name in named.items()})
    own = {id(span): to_run_id(run) for span in spans if (run := own_run(span))}
    # A trace stays in its first run. An id that it shows later names a run to link to.
    claimed = claims(span for span in spans if id(span) not in own) if own else claimed
    others = {trace: other for trace, claim in claimed.items() if (other := to_run_id(claim.run)) != runs[trace]}
    removed = slugs_among(Tombstone, project, [*runs.values(), *others.values(), *own.values()])

    by_run = defaultdict(list)
    for span in spans:
        run = own.get(id(span)) or runs[span.trace]
        if run in removed:
            report(Problem("removed", f"The run {run} was removed. Use a new conversation id."))
        else:
            by_run[run].append(span)
    # The span's log records will need to know.
    assign_runs(
        project,
        {event_id_of(span): run for run, members in by_run.items() for span in members if run != runs[span.trace]},
    )
    batches = defaultdict(list, {run: events_of(members, report) for run, members in by_run.items()})
    existing = slugs_among(Run, project, others.values()) | batches.keys()
    first_spans = {span.trace: span for span in reversed(spans)}
    for trace, other in others.items():
        if runs[trace] in removed or other in removed:
            continue
        # The id of an inner agent is not worth a run that holds nothing but the link.
        if other in existing or claimed[trace].depth == 0 or runs[trace] == trace:
            batches[other] += [*_lifecycle(batches[runs[trace]], trace), link_to(runs[trace], first_spans[trace])]
        batches[runs[trace]].append(link_to(other, first_spans[trace]))

    with log.writing(project, by, *batches) as transaction:
        for run, writer in transaction.open_all(batches).items():
            writer.append([log.Incoming(event, None, True) for event in batches[run]])


def _lifecycle(events: list[Event], trace: str) -> list[Event]:
    """A trace's `run.*` events. A conversation starts and ends with its trace, even one stored in another run."""
    return [event for event in events if event.type.startswith("run.") and event.data["span"]["trace"] == trace]


def assign_runs(project: Project, wanted: dict[str, str]) -> dict[str, str]:
    """Assign each trace its run. Where two requests race for a new trace, the first insert counts for both."""
    runs = trace_runs(project, list(wanted)) if wanted else {}
    if new := sorted(wanted.keys() - runs.keys()):
        with database.write_transaction():
            rows = [Trace(project=project, trace=trace, run=wanted[trace]) for trace in new]
            Trace.objects.bulk_create(rows, ignore_conflicts=True)
        runs |= trace_runs(project, new)
    return runs
