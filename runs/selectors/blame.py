"""Which steps wrote a value."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from django.db.models import Q, QuerySet

from runs.core import pointers, view
from runs.core.entries import path_key
from runs.core.pointers import MISSING
from runs.core.problems import Problem
from runs.core.values import Json, JsonObject, same
from runs.models import Entry, Run
from runs.selectors import views
from runs.store import lines, states


class Write(NamedTuple):
    entry: Entry
    before: Json  # MISSING where the value did not exist.
    after: Json

    def as_json(self) -> JsonObject:
        sides = {"before": self.before, "after": self.after}
        return {
            "seq": self.entry.seq,
            "actor": self.entry.actor,
            "by": self.entry.by,
            "op": "add" if self.before is MISSING else "remove" if self.after is MISSING else "replace",
            **{name: None if side is MISSING else side for name, side in sides.items()},
        }


def touching(pointer: str) -> Q:
    """Entries that may have written a pointer into the state: at it, above it or below it."""
    key = path_key(pointer)
    found = Q(paths__contains=f"\n{key}/")
    for outer in pointers.ancestors(key):
        found |= Q(paths__contains=f"\n{outer}\n")
    return Q(paths__isnull=False) & found


def writes(run: Run, path: str, at: int) -> Iterator[Write]:
    """The steps up to `at` after which the view held another value at `path`, newest first."""
    keys = pointers.split(path)
    entries = run.entries.filter(seq__lte=at)
    part = keys[0] if keys else ""
    if part == "state":
        cursor = states.Cursor(run, ahead=256)
        candidates = entries.filter(touching(pointers.join(keys[1:])))
        return _compare(candidates, lambda seq: pointers.descend(cursor.at(seq).value, keys[1:]))
    if part in ("status", "usage"):
        return _totals_writes(entries, keys)
    if part in ("messages", "calls"):
        column = part.removesuffix("s")
        if len(keys) == 1:
            return _compare(entries.filter(**{f"{column}__isnull": False}), partial(views.value_at, run, path=path))
        index = pointers.index_of(keys[1])
        candidates = entries.filter(**{column: -1 if index is None else index})
        return _compare(candidates, partial(_item_at, run, candidates, keys))
    raise Problem("bad_pointer", "path must point into the view: /state/…, /status, /messages/…, /calls/… or /usage.")


def _compare(candidates: QuerySet[Entry], value_at: Callable[[int], Json]) -> Iterator[Write]:
    """Take the candidates newest first in growing pages, but replay each page forwards, which is the cheap way."""
    size, below = 16, 2**31 - 1
    while page := list(candidates.filter(seq__lt=below).order_by("-seq")[:size]):
        found = [Write(entry, value_at(entry.seq - 1), value_at(entry.seq)) for entry in reversed(page)]
        yield from (write for write in reversed(found) if not same(write.before, write.after))
        size, below = min(size * 4, 256), page[-1].seq


def _item_at(run: Run, steps: QuerySet[Entry], keys: list[str], seq: int) -> Json:
    item = None
    for record in lines.at(run, steps.filter(seq__lte=seq).order_by("seq").values_list("seq", flat=True)):
        item = view.message_of(record) if keys[0] == "messages" else view.call_after(item, record)
    return MISSING if item is None else pointers.descend(item, keys[2:])


def _totals_writes(entries: QuerySet[Entry], keys: list[str]) -> Iterator[Write]:
    def value(totals: view.Totals) -> Json:
        return pointers.descend({"status": totals.status, "usage": totals.usage}, keys)

    moves, before = [], value(view.Totals())
    for seq, *totals in entries.order_by("seq").values_list("seq", *view.Totals._fields):
        if not same(before, after := value(view.Totals(*totals))):
            moves.append((seq, before, after))
            before = after
    return (Write(entries.get(seq=seq), before, after) for seq, before, after in reversed(moves))
