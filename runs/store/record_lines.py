"""Reads stored lines a page at a time. No cursor stays open, so a reader may pause or change threads."""

from collections.abc import Iterable, Iterator
from itertools import islice

from runs.core.events.records import Record, decode
from runs.core.problems import Problem
from runs.models import Run
from runs.store.database import fetch
from runs.store.lookups import at_seqs

PAGE_ROWS = 500
# A page leaves its long lines to be fetched one by one, which bounds memory whatever the records' sizes.
IF_SHORT = "CASE WHEN length(line) <= 32768 THEN line END"


def after(run: Run, seq: int = 0, until: int | None = None) -> Iterator[str]:
    """The lines that follow `seq`, up to `until` or to where the run ended when it was loaded."""
    end = run.last_seq if until is None else min(until, run.last_seq)
    rows = 16
    while seq < end:
        last = min(seq + rows, end)
        page = fetch(
            f"SELECT seq, {IF_SHORT} FROM runs_record WHERE run_id = %s AND seq > %s AND seq <= %s ORDER BY seq",
            [run.pk, seq, last],
        )
        yield from (line or whole(run.pk, found) for found, line in page)
        seq, rows = last, min(rows * 4, PAGE_ROWS)


def whole(run_id: int, seq: int) -> str:
    for (line,) in fetch("SELECT line FROM runs_record WHERE run_id = %s AND seq = %s", [run_id, seq]):
        return str(line)
    raise gone(seq)


def gone(seq: int) -> Problem:
    detail = f"The record at seq {seq} has been removed. If not by retention, run: foldline verify"
    return Problem("gone", detail, status=410)


def at(run: Run, seqs: Iterable[int]) -> Iterator[Record]:
    """The records at these seqs, which must ascend."""
    remaining = iter(seqs)
    while chunk := list(islice(remaining, 200)):
        sql = f"SELECT line FROM {at_seqs('runs_record', run.pk, chunk)} ORDER BY seq"
        yield from (decode(line) for (line,) in fetch(sql, []))
