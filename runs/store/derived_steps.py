"""The stored steps of a derived state: writing one as a row, and reading them by the id of their `DerivedFold`."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from runs.core.derived.folding import Step
from runs.core.derived.history import Placed
from runs.core.json import changes
from runs.core.json.diff import Change
from runs.core.json.pointers import MISSING
from runs.core.json.values import JsonObject, dumps
from runs.core.text import clip
from runs.core.timeline.entries import paths_of
from runs.store import states
from runs.store.database import among, fetch

_LONGEST_FAILURE = 400
_OF_FOLD = "FROM runs_derivedstep WHERE fold_id = %s"
_decode_placed = msgspec.json.Decoder(Placed).decode


class Row(NamedTuple):
    """The columns of `runs.models.DerivedStep`, but for its fold."""

    seq: int
    call: int
    placed: str | None
    paths: str | None
    summary: str | None
    failure: str | None
    line: str | None
    state: bytes | None = None


def row_of(step: Step) -> Row:
    return Row(
        step.seq,
        step.call,
        dumps(step.placed).decode() if step.placed else None,
        paths_of(step.changes) if step.changes else None,
        step.summary,
        step.failure and clip(step.failure, _LONGEST_FAILURE),
        line_of(step),
    )


def line_of(step: Step) -> str | None:
    patch = [_operation(change) for change in step.changes]
    return dumps({"seq": step.seq, "change": {"patch": patch}}).decode() if patch else None


def _operation(change: Change) -> JsonObject:
    sides = {"before": change.before, "value": change.after}
    return {"op": change.op, "path": change.path, **{key: side for key, side in sides.items() if side is not MISSING}}


def state_at(fold: int, seq: int) -> JsonObject:
    """From one snapshot and a bounded replay."""
    after, state = 0, changes.State({}, 2)
    nearest = f"SELECT seq, state {_OF_FOLD} AND state IS NOT NULL AND seq <= %s ORDER BY seq DESC LIMIT 1"
    for found, packed in fetch(nearest, [fold, seq]):
        after, state = found, states.unpack(packed)
    sql = f"SELECT line {_OF_FOLD} AND paths IS NOT NULL AND seq > %s AND seq <= %s ORDER BY seq"
    applied = ((states.change_in(line), 0) for (line,) in fetch(sql, [fold, after, seq]))
    value: JsonObject = changes.replay(state, applied, lambda _: changes.EMPTY).value
    return value


def changes_at(fold: int, seq: int) -> list[Change]:
    [(line,)] = fetch(f"SELECT line {_OF_FOLD} AND seq = %s", [fold, seq])
    patch = states.change_in(line)["patch"]
    return [Change(each["path"], each.get("before", MISSING), each.get("value", MISSING)) for each in patch]


def changed_seqs(fold: int, after: int, until: int, most: int, *, backwards: bool = False) -> list[int]:
    sql = f"SELECT seq {_OF_FOLD} AND paths IS NOT NULL AND seq > %s AND seq <= %s"
    rows = fetch(f"{sql} ORDER BY seq {'DESC' if backwards else 'ASC'} LIMIT %s", [fold, after, until, most])
    return [seq for (seq,) in rows]


def notes_at(fold: int, seqs: Iterable[int]) -> list[tuple[int, str | None, str | None, str | None]]:
    """The seq, summary, paths and failure of those that changed something or failed."""
    is_noted = "COALESCE(summary, failure) IS NOT NULL"
    return fetch(f"SELECT seq, summary, paths, failure {_OF_FOLD} AND seq IN {among(seqs)} AND {is_noted}", [fold])


def seqs_with(fold: int, column: str) -> str:
    """SQL for the seqs that have `paths`, or a `failure`."""
    return f"SELECT seq FROM runs_derivedstep WHERE fold_id = {fold:d} AND {column} IS NOT NULL"


def first_with(fold: int, column: str, most: int) -> list[int]:
    return [seq for (seq,) in fetch(f"{seqs_with(fold, column)} ORDER BY seq LIMIT {most:d}", [])]


def blocks_with(fold: int, column: str, until: int, width: int) -> list[int]:
    """The same, by blocks of `width` seqs, from block 0."""
    sql = f"SELECT DISTINCT (seq - 1) / {width:d} FROM ({seqs_with(fold, column)} AND seq <= {until:d}) steps"
    return [block for (block,) in fetch(sql, [])]


def count_with(fold: int, column: str, until: int) -> int:
    [(count,)] = fetch(f"SELECT COUNT(*) FROM ({seqs_with(fold, column)} AND seq <= {until:d}) steps", [])
    return int(count)


def placings(fold: int, until: int) -> Iterator[tuple[int, Placed | None]]:
    for call, placed in fetch(f"SELECT call, placed {_OF_FOLD} AND seq <= %s ORDER BY seq", [fold, until]):
        yield call, _decode_placed(placed) if placed else None
