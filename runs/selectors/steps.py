"""What the run page shows of one point in a run. Each reads a bounded number of records."""

from collections.abc import Iterable
from typing import NamedTuple

from django.db.models import Q

from runs.core.diff import Change, diff
from runs.core.pairing import OPENERS
from runs.core.records import Record
from runs.models import Entry, Run
from runs.selectors import views
from runs.store import lines, states

_TURNS = 30
_CALLS = 40
_LONGEST_WHOLE_RANGE = 2000


class Part(NamedTuple):
    """A call or its result, or a record that stands alone."""

    entry: Entry
    record: Record
    changes: list[Change]  # To the state.


def parts_of(run: Run, entry: Entry) -> list[Part]:
    """A record together with the call that it ends, or the result that ends it."""
    partner = entry.begin_seq or entry.end_seq
    entries = sorted([entry, *run.entries.filter(seq=partner or 0)], key=lambda each: each.seq)
    cursor = states.Cursor(run)
    return [
        Part(each, record, _state_diff(cursor, each.seq - 1, each.seq) if each.paths is not None else [])
        for each, record in zip(entries, lines.at(run, [each.seq for each in entries]), strict=True)
    ]


def _state_diff(cursor: states.Cursor, start: int, end: int) -> list[Change]:
    return diff(cursor.at(start).value, cursor.at(end).value, "/state")


class Range(NamedTuple):
    state: list[Change]
    others: list[Change] | None  # To the status, messages, calls and usage. None when they are too many to read.


def range_between(run: Run, start: int, end: int) -> Range:
    if abs(end - start) > _LONGEST_WHOLE_RANGE:
        return Range(_state_diff(states.Cursor(run), start, end), None)
    changes = views.diff_between(run, start, end)
    return Range(*([each for each in changes if each.path.startswith("/state") == wanted] for wanted in (True, False)))


class Turn(NamedTuple):
    entry: Entry
    record: Record | None  # None for a call, which its entry describes well enough.


def conversation(run: Run, upto: int) -> tuple[list[Turn], int | None]:
    """The last messages with the calls between them, and the seq up to which earlier ones run."""
    wanted = Q(message__isnull=False) | Q(type="tool.called", retells=None)
    entries = list(run.entries.filter(wanted, seq__lte=upto).order_by("-seq")[: _TURNS + 1])
    earlier = entries.pop().seq if len(entries) > _TURNS else None
    said = {each.seq: each for each in lines.at(run, sorted(e.seq for e in entries if e.message is not None))}
    entries.sort(key=lambda entry: (entry.place, entry.seq))
    return [Turn(entry, said.get(entry.seq)) for entry in entries], earlier


def open_work(run: Run, at: int) -> list[Entry]:
    """The calls, model requests and steps that had begun by `at` and not ended, newest first."""
    unended = Q(end_seq=None) | Q(end_seq__gt=at)
    return list(run.entries.filter(unended, type__in=OPENERS, retells=None, seq__lte=at).order_by("-seq")[:_CALLS])


def ended_calls(run: Run, at: int, upto: int) -> tuple[list[Entry], int | None]:
    """The tool calls that had ended by `at`, newest first, and the seq up to which earlier ones run."""
    ended = Q(type="tool.called", end_seq__lte=at) | Q(type="tool.result", begin_seq=None)
    entries = list(run.entries.filter(ended, retells=None, seq__lte=upto).order_by("-seq")[: _CALLS + 1])
    return entries[:_CALLS], entries[_CALLS].seq if len(entries) > _CALLS else None


def results_of(run: Run, calls: Iterable[Entry], at: int) -> dict[int, Entry]:
    """The results that had arrived by `at`, by the seq of their call."""
    ends = [call.end_seq for call in calls if call.end_seq and call.end_seq <= at]
    return {entry.begin_seq: entry for entry in run.entries.filter(seq__in=ends) if entry.begin_seq}
