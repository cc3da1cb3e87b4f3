"""Keeps how long each run's tool calls took, so that a page reads one row for a run and not its entries.

It is a cache that readers fill. A later record can correct any earlier call, so a run that has grown is read anew.
"""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from django.db import OperationalError

from runs.core.problems import Problem
from runs.store import database

Times = dict[str, Counter[int]]  # For each tool, how many calls took each number of microseconds.

_VERSION = 1  # Raise it with any change to what is kept.
_DIGITS = 3  # Rounding to these bounds a row's size, however many calls its run has.
_RECORDS_AT_ONCE = 20_000
_decode = msgspec.msgpack.Decoder(dict[str, dict[int, int]]).decode

_KEPT = f"""SELECT run.id, run.last_seq, run.versions, kept.times FROM runs_run run
    LEFT JOIN runs_tooltimes kept ON kept.run_id = run.id
        AND kept.last_seq = run.last_seq AND kept.versions = run.versions AND kept.version = {_VERSION}
    WHERE run.calls > 0 AND run.id IN """
# A rejected call's time is a wait for a person. Calls of no length come from logs with no clock.
_CALLS = """SELECT run_id, name, duration FROM runs_entry
    WHERE (type = 'tool.called' OR (type = 'tool.result' AND begin_seq IS NULL)) AND outcome IN ('ok', 'failed')
    AND duration > 0 AND duplicate_of IS NULL AND name IS NOT NULL
    AND seq <= (SELECT last_seq FROM runs_run WHERE id = run_id) AND run_id IN """
_SAVE = f"""INSERT INTO runs_tooltimes (run_id, last_seq, versions, version, times)
    SELECT id, %s, %s, {_VERSION}, %s FROM runs_run WHERE id = %s ON CONFLICT (run_id) DO UPDATE
    SET last_seq = excluded.last_seq, versions = excluded.versions, version = excluded.version,
        times = excluded.times"""


def of_runs(run_ids: Sequence[int], seconds: float) -> tuple[Times, int]:
    """The times of these runs' calls, and how many of the runs could not be read in about that long."""
    deadline, found, stale = time.monotonic() + seconds, [], []
    for pk, last_seq, versions, kept in database.fetch(_KEPT + database.among(run_ids), []):
        if kept is None:
            stale.append((pk, last_seq, versions))
        else:
            found.append(kept)
    stale.sort()
    while stale:
        batch, records = [], 0
        while stale and records < _RECORDS_AT_ONCE:
            batch.append(stale.pop())
            records += batch[-1][1]
        found += _read(batch)
        if time.monotonic() > deadline:
            break
    times: Times = defaultdict(Counter)
    for kept in found:
        for tool, counts in _decode(kept).items():
            total = times[tool]
            for duration, calls in counts.items():
                total[duration] = total.get(duration, 0) + calls
    return times, len(stale)


def _read(runs: list[tuple[int, int, str]]) -> list[bytes]:
    by_run: dict[int, Times] = {pk: defaultdict(Counter) for pk, *_ in runs}
    for pk, tool, duration in database.fetch(_CALLS + database.among(by_run), []):
        by_run[pk][tool][round(duration, _DIGITS - len(str(duration)))] += 1
    rows = [(last_seq, versions, msgspec.msgpack.encode(by_run[pk]), pk) for pk, last_seq, versions in runs]
    with suppress(OperationalError, Problem), database.write_transaction():  # Pages stay up while writes fail.
        database.execute_many(_SAVE, rows)
    return [times for _, _, times, _ in rows]
