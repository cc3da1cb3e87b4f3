"""Reads entries as plain rows. Through the ORM, a model this wide costs several times what the database does."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap

from django.db.models import BooleanField
from django.db.models.expressions import RawSQL

from runs.core.events.types import OPENERS
from runs.core.timeline.entries import EntryRow
from runs.core.timeline.marks import BLOCK
from runs.models import Run
from runs.store.cursors import planner_hint
from runs.store.database import fetch
from runs.store.lookups import at_seqs
from runs.store.record_lines import IF_SHORT

_COLUMNS = ", ".join(f'"{name}"' for name in EntryRow.__struct_fields__)
# For a query of entries through the ORM: the record's line, or NULL if it is long.
LINE_IF_SHORT = RawSQL(
    f"SELECT {IF_SHORT} FROM runs_record own WHERE own.run_id = runs_entry.run_id AND own.seq = runs_entry.seq",
    [],
)


def compared(row: Mapping[str, int], operator: str) -> RawSQL:
    """A row comparison of entries for the ORM. It uses the whole index, even if many records share a time."""
    columns, marks = ", ".join(f"runs_entry.{name}" for name in row), ", ".join(["%s"] * len(row))
    return RawSQL(f"({columns}) {operator} ({marks})", list(row.values()), output_field=BooleanField())


def _select(clauses: str, parameters: Sequence[object], rows: str = "runs_entry") -> list[EntryRow]:
    return list(starmap(EntryRow, fetch(f"SELECT {_COLUMNS} FROM {rows} WHERE {clauses}", parameters)))


def where(run: Run, clauses: str, *parameters: object) -> list[EntryRow]:
    """A run's entries. `clauses` is SQL: a condition, with any `OR` in brackets, then perhaps an order and a limit."""
    # Later ones may be hidden. The plus keeps the database from choosing its index for that.
    return _select(f"run_id = %s AND +seq <= %s AND {clauses}", [run.pk, run.last_seq, *parameters])


def where_at(run: Run, seqs: Iterable[int], clauses: str = "TRUE", *parameters: object) -> list[EntryRow]:
    """`where`, among some seqs."""
    return _select(clauses, parameters, at_seqs("runs_entry", run.pk, (seq for seq in seqs if seq <= run.last_seq)))


def at(run: Run, seqs: Iterable[int | None]) -> dict[int, EntryRow]:
    """The entries at those of these seqs that exist."""
    return {entry.seq: entry for entry in where_at(run, filter(None, seqs))}


def within(ranges: Sequence[tuple[int, int, int]]) -> list[EntryRow]:
    """The entries of several runs, by run and seq. Each range is a run's id, a first seq and a last."""
    wanted = " OR ".join(["(run_id = %s AND seq BETWEEN %s AND %s)"] * len(ranges)) or "FALSE"
    found = _select(wanted, [number for each in ranges for number in each])
    return sorted(found, key=lambda entry: (entry.run_id, entry.seq))


def open_operations(run: Run, at: int, most: int) -> list[EntryRow]:
    """One that began over a block ago and is still open is a long one, and those have an index."""
    openers = ", ".join(f"'{name}'" for name in sorted(OPENERS))
    unended = f"duplicate_of IS NULL AND type IN ({openers}) AND (end_seq IS NULL OR end_seq > {at:d})"
    found = _newest(run, f"{unended} AND seq > {at - BLOCK:d}", at, most)
    is_long = f"(end_seq IS NULL OR end_seq > seq + {BLOCK})"
    return found + _newest(run, f"{unended} AND {is_long}", at - BLOCK, most - len(found))


def last_with_fewer_calls(run: Run, calls: int, upto: int) -> int:
    """The last seq at which the view had fewer calls than this."""
    return next((entry.seq for entry in _newest(run, f"calls < {calls:d}", upto, 1)), 0)


def _newest(run: Run, condition: str, upto: int, most: int) -> list[EntryRow]:
    with planner_hint("sort"):
        return where(run, f"{condition} AND seq <= %s ORDER BY seq DESC LIMIT %s", upto, most)
