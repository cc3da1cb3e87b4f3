"""Stores OTLP log records in the run of their span. They wait in a table until that span has arrived."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from datetime import timedelta

import msgspec
from cryptography.fernet import InvalidToken

from accounts import clock, secret
from accounts.models import Project
from runs import log
from runs.core.events.run_ids import to_run_id
from runs.core.problems import Problem
from runs.formats.readers.otlp import logs
from runs.formats.readers.otlp.logs import LogRecord
from runs.importing.otlp import assign_runs
from runs.models import StoredRecord, Tombstone, WaitingLog
from runs.store import database
from runs.store.runs import slugs_among, trace_runs

LONGEST_WAIT = timedelta(minutes=10)
_AT_ONCE = 500
_SALT = "foldline.logs"

_SpanKey = tuple[str, str]  # A trace's id and a span's.


def record_logs(*, project: Project, by: str, records: list[LogRecord], report: Callable[[Problem], None]) -> None:
    """Store log records. `report` is called for each one that is not stored."""
    by_span: dict[_SpanKey, list[LogRecord]] = defaultdict(list)
    for record in records:
        if not (record.trace and record.span):
            report(Problem("no_span", "A log record names no span, so it belongs to no run."))
            continue
        problems: list[Problem] = []
        logs.events_of([record], problems.append)
        if problems:
            report(problems[0])
        else:
            by_span[record.trace, record.span].append(record)
    now, cipher = clock.now(), secret.cipher(_SALT)
    rows = [
        WaitingLog(project=project, trace=trace, span=span, by=by, received=now, encrypted=cipher.encrypt(encoded))
        for (trace, span), members in by_span.items()
        for encoded in [msgspec.json.encode(members)]
    ]
    if rows:
        with database.write_transaction():
            WaitingLog.objects.bulk_create(rows, _AT_ONCE)
        release(project, {row.trace for row in rows})


def release(project: Project, traces: Collection[str]) -> None:
    """Append the records whose span is stored. Both routes call this after they commit, so neither misses the other."""
    query = "SELECT DISTINCT trace, span FROM runs_waitinglog WHERE project_id = %s AND trace"
    waiting = sorted(database.fetch_among(query, [project.pk], sorted(traces)))
    for start in range(0, len(waiting), _AT_ONCE):
        runs = _runs_of(project, waiting[start : start + _AT_ONCE])
        stored = StoredRecord.objects.filter(run__project=project, run__slug__in=set(runs.values()))
        arrived = set(stored.filter(key__in=map("-".join, runs)).values_list("run__slug", "key"))
        _append(project, {key: run for key, run in runs.items() if (run, "-".join(key)) in arrived})


def release_overdue() -> None:
    """Append the records whose span has not come in time to the run of their trace, and delete all that are old."""
    overdue = WaitingLog.objects.filter(received__lt=clock.now() - LONGEST_WAIT).order_by("received")
    while found := list(overdue.values_list("project", "trace", "span")[:_AT_ONCE]):
        for project in Project.objects.filter(pk__in={pk for pk, *_ in found}):
            keys = {(trace, span) for pk, trace, span in found if pk == project.pk}
            assign_runs(project, {trace: to_run_id(trace) for trace, _ in keys})
            _append(project, _runs_of(project, keys), is_last=True)


def _runs_of(project: Project, keys: Collection[_SpanKey]) -> dict[_SpanKey, str]:
    runs = trace_runs(project, [*{trace for trace, _ in keys}, *map("-".join, keys)])
    return {key: run for key in keys if (run := runs.get("-".join(key)) or runs.get(key[0]))}


def _append(project: Project, runs: dict[_SpanKey, str], *, is_last: bool = False) -> None:
    """A prompt's rows stay until its reply has come too, since the two are converted together."""
    if not runs:
        return
    rows = WaitingLog.objects.filter(project=project, trace__in={trace for trace, _ in runs})
    by_span = defaultdict(list)
    for row in rows.filter(span__in={span for _, span in runs}).order_by("pk"):
        if (row.trace, row.span) in runs:
            by_span[row.trace, row.span].append(row)
    removed = slugs_among(Tombstone, project, runs.values())
    batches: dict[str, dict[str, list[log.Incoming]]] = defaultdict(lambda: defaultdict(list))
    done = []
    for key, members in sorted(by_span.items(), key=lambda item: item[1][0].pk):
        records = _decrypted(members)
        if runs[key] not in removed:
            events = logs.events_of(records, lambda problem: None)  # Each was checked as it came.
            batches[members[-1].by][runs[key]] += [log.Incoming(event, None, True) for event in events]
        if is_last or logs.is_whole(records):
            done += [row.pk for row in members]
    for by, batch in batches.items():
        with log.writing(project, by, *batch) as transaction:
            for run, writer in transaction.open_all(batch).items():
                writer.append(batch[run])
    with database.write_transaction():
        WaitingLog.objects.filter(pk__in=done).delete()


def _decrypted(rows: Iterable[WaitingLog]) -> list[LogRecord]:
    try:
        decoded = [
            msgspec.json.decode(secret.cipher(_SALT).decrypt(bytes(row.encrypted)), type=list[LogRecord])
            for row in rows
        ]
    except InvalidToken:  # The server's secret has changed.
        return []
    return [record for records in decoded for record in records]
