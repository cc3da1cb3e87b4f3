"""Compares stored projections with a fresh fold. Call these inside `temp_tables.rolled_back_snapshot`."""

import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

import msgspec

from runs.core.events.records import Record, decode
from runs.core.fold.fold import FoldState
from runs.core.json.values import loads, same
from runs.core.problems import Problem
from runs.core.search.blocks import words_in
from runs.models import HiddenRows, Run, SearchBlock
from runs.store import fold_cache, hidden, record_lines, runs, temp_tables
from runs.store.inserts import InsertBuffer
from runs.store.projections.base import Projection
from runs.store.projections.registry import PROJECTIONS, out_of_date
from runs.store.projections.search_index import SearchIndex
from runs.store.projections.snapshots import Snapshots
from runs.store.projector import Projector

_UNREADABLE = (zlib.error, msgspec.DecodeError, Problem)
_FLUSH_RECORDS = 1000
_FLUSH_BYTES = 8 * 1024 * 1024


def search_agrees(run: Run, records: Iterator[Record]) -> bool:
    """Whether the search blocks cover the run, and each holds the words of its records."""
    if SearchIndex in out_of_date(run.versions):
        return True
    rows = SearchBlock.objects.filter(run=run, project=run.project).filter(hidden.is_visible("first_seq"))
    rows = rows.order_by("first_seq", "pk")
    for (first, last), parts in groupby(rows.values_list("first_seq", "last_seq", "words").iterator(200), _seq_range):
        block = list(islice(records, max(last - first + 1, 0)))
        stored = {word for *_, words in parts for word in words.split(" ")}
        if not block or (block[0].seq, block[-1].seq) != (first, last) or stored != words_in(block):
            return False
    return next(records, None) is None


def _seq_range(row: tuple[int, int, str]) -> tuple[int, int]:
    return row[0], row[1]


def differences(intact: Sequence[Run]) -> dict[int, str]:
    """By a run's primary key, the first place where it differs. Projections that are out of date are left out."""
    compared = {
        projection: {run.pk for run in intact if projection not in out_of_date(run.versions)}
        for projection in PROJECTIONS
        if projection is not SearchIndex
    }
    chosen = [run for run in intact if any(run.pk in pks for pks in compared.values())]
    if not chosen:
        return {}
    saved = {run.pk: _saved_fold_state(run) for run in chosen}
    schema = temp_tables.create_temp_copies([Run, *(each.MODEL for each in PROJECTIONS if each.MODEL)])
    Run.objects.bulk_create(Run(pk=run.pk, project=run.project, slug=run.slug) for run in chosen)
    found = {run.pk: "the saved fold state" for run in chosen if not _fold_afresh(run, saved[run.pk])}
    ends = dict(HiddenRows.objects.values_list("run_id", "after"))
    for projection, pks in compared.items():
        found |= {pk: place for pk, place in _differing(schema, projection, ends) if pk in pks}
    return found


def _saved_fold_state(run: Run) -> FoldState | None:
    try:
        return fold_cache.saved(run).folded
    except _UNREADABLE:
        return None


def _fold_afresh(run: Run, saved: FoldState | None) -> bool:
    """Project a run into the temporary tables. Return whether the fold passed through the saved state on its way."""
    fresh, inserts = Run(pk=run.pk, project=run.project, slug=run.slug), InsertBuffer()
    agrees, held = saved == FoldState(), 0
    with inserts.open():
        projector = Projector(fresh, fold_cache.CachedFold(), inserts)
        for line in record_lines.after(run):
            projector.apply(decode(line), line.encode())
            if saved and saved.seq == fresh.last_seq:
                agrees = saved == msgspec.msgpack.decode(msgspec.msgpack.encode(projector.fold.folded), type=FoldState)
            if (held := held + len(line)) > _FLUSH_BYTES or fresh.last_seq % _FLUSH_RECORDS == 0:
                projector.flush()
                inserts.send()
                held = 0
        projector.flush()
        runs.save(fresh)
    return agrees


def _differing(schema: str, projection: type[Projection], ends: dict[int, int]) -> Iterator[tuple[int, str]]:
    """Each run that differs, and where. `ends` has the seqs after which runs have hidden rows."""
    if projection.RUN_COLUMNS:
        for pk, _ in temp_tables.differing_rows(schema, Run, ["id", *projection.RUN_COLUMNS]):
            yield pk, "the table runs_run"
    if projection is Snapshots:
        for pk, seq, fresh, stored in temp_tables.differing_snapshots(schema):
            if not _same_state(fresh, stored):
                yield pk, f"the table runs_snapshot at seq {seq}"
    if model := projection.MODEL:
        left_out = ("id", "run_id", *projection.UNCOMPARED)
        columns = [str(field.column) for field in model._meta.concrete_fields if field.column not in left_out]
        for pk, first in temp_tables.differing_rows(schema, model, ["run_id", *columns]):
            if not (model in hidden.LARGE_TABLES and first and first > ends.get(pk, first)):
                yield pk, f"the table {model._meta.db_table}" + (f" at seq {first}" if first else "")


def _same_state(fresh: bytes | None, stored: bytes | None) -> bool:
    try:
        return same(loads(zlib.decompress(fresh or b"")), loads(zlib.decompress(stored or b"")))
    except _UNREADABLE:
        return False
