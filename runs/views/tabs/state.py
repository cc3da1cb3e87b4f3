"""The State tab: the state and the derived state as trees, and the history of one value."""

from collections.abc import Sequence
from dataclasses import replace

from django.urls import reverse
from django.utils.html import escape
from django.utils.safestring import SafeString

from runs.core.derived.model import ROOT
from runs.core.json import pointers
from runs.core.json.diff import Change, diff
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json
from runs.core.timeline.titles import describe
from runs.display import charts, diffs, values
from runs.display.text import RenderBudget
from runs.display.tree import MAX_ROWS, Tree
from runs.selectors import blame
from runs.views import state_filters
from runs.views.selected import Context, SelectedRecord

_WRITES = 40
_PLOTTED = 80


def context(selected: SelectedRecord) -> Context:
    query, entry = selected.query, selected.entry
    state = selected.state
    changed = [f"/state{path}" for path in entry.paths[1:-1].split("\n")] if entry and entry.paths else []
    tree = tree_of(selected, changed)
    context: Context = {"tree": SafeString(tree.render(state, "/state")), "is_empty": state == {}}
    # The next record makes this an old state, and an empty one names the run's last change.
    context["may_change"] = selected.at == selected.run.last_seq or state == {} or selected.derived.is_pending
    context |= _derived(selected, max(MAX_ROWS - tree.rows, MAX_ROWS // 4))
    is_derived = pointers.within(query.path, ROOT)
    if query.path and not (is_derived and selected.derived.is_pending):
        value = pointers.resolve({"state": state, "derived": selected.derived_state}, query.path)
        context |= _history(selected, value) | {"is_derived": is_derived}
    return context


def _derived(selected: SelectedRecord, most_rows: int) -> Context:
    derived, state = selected.derived, selected.derived_state
    context: Context = {"failures": derived.failures(selected.at)}
    if state:
        note = derived.notes_at([selected.at]).get(selected.at)
        tree = replace(tree_of(selected, note.paths if note else ()), most_rows=most_rows)
        context["derived_tree"] = SafeString(tree.render(state, ROOT))
    return context


def tree_of(selected: SelectedRecord, changed: Sequence[str] = ()) -> Tree:
    run, query, at = selected.run, selected.query, selected.at
    source = f"{reverse('run_value', args=[run.project.name, run.slug])}?at={at}&path="
    return Tree(query.prefix("path", at=at, tab="state"), source, changed, query.path)


def _history(selected: SelectedRecord, value: Json) -> Context:
    path = selected.query.path
    found = blame.writes(selected.run, path, selected.at, _PLOTTED, selected.upto)
    writes, earlier = found[:_WRITES], found[_WRITES].entry.seq if len(found) > _WRITES else None
    last = 0 if selected.query.upto else next((write.entry.seq for write in found if not write.is_move), 0)
    budget = RenderBudget(shows_files=True)
    return {
        "path_name": _name_of(path, budget),
        "value": value,
        "exists": value is not MISSING,
        "other_runs": state_filters.links(selected.run, path, value),
        "writes": [
            {
                "entry": write.entry,
                "sender": write.sender,
                "heading": _heading(write.entry.seq, last),
                "place": write.path != path and _name_of(write.path, budget),
                "source": write.source and _name_of(write.source, budget),
                "is_copy": write.before is MISSING,
                **_describe(write, budget),
            }
            for write in writes
        ],
        "plot": charts.plot([(write.entry.seq, write.after) for write in reversed(found) if not write.is_move]),
        "earlier": earlier,
    }


def _name_of(path: str, budget: RenderBudget) -> SafeString:
    root, *keys = pointers.split(path)
    return SafeString(values.path(pointers.join(keys), budget) or escape(root))


def _heading(seq: int, last_write: int) -> str:
    if not last_write or seq < last_write:
        return "Before that"
    return "Last written by" if seq == last_write else "Moved here by"


def _describe(write: blame.Write, budget: RenderBudget) -> Context:
    if write.is_move:
        return {}
    if isinstance(write.before, dict | list) and type(write.before) is type(write.after):
        return {"summary": describe(diff(write.before, write.after))}
    return {"sides": SafeString(diffs.one_line(Change("", write.before, write.after), budget))}
