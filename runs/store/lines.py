"""Reads stored lines a page at a time. No cursor stays open, so a reader may pause or change threads."""

from collections.abc import Iterable, Iterator
from itertools import islice

from runs.core.records import Record, decode
from runs.models import Run
from runs.store.database import fetch

_PAGE_BYTES = 4 * 1024 * 1024
_PAGE_ROWS = 1000


def after(run: Run, seq: int = 0, until: int | None = None) -> Iterator[str]:
    """The lines that follow `seq`, up to `until` or to where the run ended when it was loaded."""
    end = run.last_seq if until is None else min(until, run.last_seq)
    rows = 16
    while seq < end:
        last = min(seq + rows, end)
        page = fetch(
            "SELECT line FROM runs_record WHERE run_id = %s AND seq > %s AND seq <= %s ORDER BY seq",
            [run.pk, seq, last],
        )
        # Pages grow while records are small and shrink when they are large, which bounds memory.
        rows = max(1, min(rows * 4, _PAGE_ROWS, rows * _PAGE_BYTES // (1 + sum(len(line) for (line,) in page))))
        yield from (line for (line,) in page)
        seq = last


def at(run: Run, seqs: Iterable[int]) -> Iterator[Record]:
    """The records at these seqs, which must ascend."""
    remaining = iter(seqs)
    while chunk := list(islice(remaining, 200)):
        marks = ", ".join(["%s"] * len(chunk))
        page = fetch(
            f"SELECT line FROM runs_record WHERE run_id = %s AND seq IN ({marks}) ORDER BY seq", [run.pk, *chunk]
        )
        yield from (decode(line) for (line,) in page)


def one(run: Run, seq: int) -> Record:
    return next(at(run, [seq]))
