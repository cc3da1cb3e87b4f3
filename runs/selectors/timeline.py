"""A window onto a run's timeline. Its cost depends on the size of the window, not of the run."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL

from runs.core.entries import label
from runs.models import Entry, Run
from runs.selectors.blame import touching
from runs.store import matches

ROWS = 110
MOST_MATCHES = 500
_MOST_CHILDREN = 20

KINDS = {
    "tool": Q(type__in=("tool.called", "tool.result")),
    "model": Q(type__in=("model.requested", "model.responded")),
    "message": Q(type="message") | Q(message__isnull=False),
    "step": Q(type__in=("step.started", "step.finished")),
    "approval": Q(type__contains="approval.") | Q(type="run.interrupted"),
    "checkpoint": Q(type="checkpoint"),
    "evaluation": Q(type="evaluation"),
    "run": Q(type__startswith="run.") | Q(type__contains="console."),
}
# A result shares its call's row. A rejection ends a call too, but a decision deserves a row of its own.
_HAS_ROW = Q(retells=None) & (Q(begin_seq=None) | Q(type__contains="approval."))
_CHANGE_FAILED = Q(paths=None, summary__isnull=False)


@dataclass(frozen=True)
class Filters:
    kind: str = ""
    actor: str = ""
    tool: str = ""
    errors: bool = False
    changed: bool = False
    q: str = ""
    pin: str = ""  # A pointer into the view, under /state.

    def __bool__(self) -> bool:
        return self != Filters()

    @property
    def lists_writes(self) -> bool:
        """The order of writes is the point then, so a result stands where it landed and not with its call."""
        return self.changed or bool(self.pin)


class Window(NamedTuple):
    entries: list[Entry]
    endings: dict[int, Entry]  # By their own seq.
    has_earlier: bool
    has_later: bool
    children: list[Run]
    matches: int | None  # How many records the search found, up to MOST_MATCHES.


def window(run: Run, filters: Filters, near: Entry | None) -> Window:
    """The rows around `near`, or the last ones."""
    hits = _search(run, filters.q) if filters.q else None
    rows = _matching(run, filters, hits)
    later = list(_beside(rows, ">=", near).order_by("place", "seq")[: ROWS + 1]) if near else []
    earlier = list((_beside(rows, "<", near) if near else rows).order_by("-place", "-seq")[: ROWS + 1])
    before = min(len(earlier), max(ROWS // 2, ROWS - len(later)))
    entries = earlier[:before][::-1] + later[: ROWS - before]
    has_earlier, has_later = len(earlier) > before, len(later) > ROWS - before
    ends = [] if filters.lists_writes else [entry.end_seq for entry in entries if entry.end_seq]
    endings = {entry.seq: entry for entry in run.entries.filter(seq__in=ends)}
    children = [] if filters or not entries else _children(run, entries, has_earlier, has_later)
    return Window(entries, endings, has_earlier, has_later, children, None if hits is None else len(hits))


def _beside(rows: QuerySet[Entry], operator: str, entry: Entry) -> QuerySet[Entry]:
    # A row comparison seeks straight to its place in the index, even where a whole batch shares one time.
    return rows.filter(RawSQL(f"(place, seq) {operator} (%s, %s)", [entry.place, entry.seq], BooleanField()))


def _search(run: Run, text: str) -> list[int]:
    return [hit.record.seq for hit in islice(matches.find(run.project, text, run=run), MOST_MATCHES)]


def _matching(run: Run, filters: Filters, hits: list[int] | None) -> QuerySet[Entry]:
    rows = run.entries.all()
    if filters.lists_writes:
        rows = rows.filter(touching(filters.pin.removeprefix("/state")) if filters.pin else Q(paths__isnull=False))
        rows = rows if hits is None else rows.filter(seq__in=hits)
    elif hits is not None:
        found = run.entries.filter(seq__in=hits).values_list("seq", "begin_seq", "retells", "type")
        rows = rows.filter(seq__in={row_of(*entry) for entry in found})
    else:
        rows = rows.filter(_HAS_ROW | _CHANGE_FAILED if filters.errors else _HAS_ROW)
    if filters.errors:
        rows = rows.filter(Q(outcome__in=("failed", "rejected")) | _CHANGE_FAILED)
    if filters.kind:
        rows = rows.filter(KINDS[filters.kind])
    if filters.actor:
        rows = rows.filter(actor=label(filters.actor))
    if filters.tool:
        rows = rows.filter(KINDS["tool"] | KINDS["approval"], name=label(filters.tool))
    return rows


def row_of(seq: int, begin_seq: int | None, retells: int | None, event_type: str) -> int:
    """The seq of the row that shows a record."""
    return retells or (None if "approval." in event_type else begin_seq) or seq


def children_of(run: Run) -> QuerySet[Run]:
    return Run.objects.filter(project=run.project, parent=run.slug).exclude(pk=run.pk)


def _children(run: Run, entries: list[Entry], has_earlier: bool, has_later: bool) -> list[Run]:
    """The child runs that began in the time that the window covers."""
    children = children_of(run)
    if has_earlier:
        children = children.filter(first_time__gte=entries[0].place)
    if has_later:
        children = children.filter(first_time__lte=entries[-1].place)
    return list(children.order_by("first_time")[:_MOST_CHILDREN])
