"""The Step tab: what a record did, or the diff over a range of them."""

from runs.audit.hooks import ApprovalSource
from runs.core.events.records import Record
from runs.core.events.run_ids import RUN_ID, to_run_id
from runs.core.json.values import as_text
from runs.core.timeline.entries import EntryRow
from runs.core.token_parts import parts_of
from runs.display import labels, sections
from runs.models import Run
from runs.selectors import run_view, steps
from runs.selectors.derived_page import Derived
from runs.selectors.named_calls import CALL_TYPES
from runs.selectors.runs import runs_named
from runs.views.selected import Context, SelectedRecord

# Row budgets, shared by all that the tab renders, which keeps the page under 3,000 elements.
_DIFF_ROWS = 140
_RANGE_ROWS = 120
_VALUE_ROWS = 150


def context(selected: SelectedRecord) -> Context:
    run, entry = selected.run, selected.entry
    if (start := selected.query.start) is not None:
        between = steps.range_between(run, start, selected.at)
        derived_changes = selected.derived.diff_between(start, selected.at)
        return {
            "range": between,
            "derived_changes": derived_changes,
            "diff_rows": _RANGE_ROWS // (2 if between.state and derived_changes else 1),
            "may_change": selected.derived.is_pending,
        }
    if entry is None:
        return {}
    parts = steps.parts_of(run, entry)
    rendered = [_sections_of(part, None if part is parts[0] else parts[0].record) for part in parts]
    boxes = sum(len(each["sections"]) + bool(each["other"]) + bool(each["source"]) for each in rendered)
    linked = [as_text(part.record.data["linked_run"]) for part in parts if part.record.data.get("linked_run")]
    status = run_view.totals_at(run, entry.seq - 1).status
    derived_steps = _derived_steps(selected.derived, [part.entry.seq for part in parts])
    diffs = sum(bool(part.changes) for part in parts) + sum(bool(each["changes"]) for each in derived_steps)
    is_call = any(part.entry.type in CALL_TYPES for part in parts)
    return {
        "parts": rendered,
        "derived_steps": derived_steps,
        "is_call": is_call,
        "names_a_tool": entry.type in CALL_TYPES and any(as_text(part.record.data.get("tool")) for part in parts),
        "has_markdown": any(section.is_markdown for each in rendered for section in each["sections"]),
        "rows": _VALUE_ROWS // max(boxes, 2),
        "first": parts[0].entry,
        "last": parts[-1].entry,
        "token_parts": parts_of(parts[-1].record.data),
        "is_copy": parts[0].record.is_copy,
        "rewind": selected.abandoned.by(parts[0].entry.seq),
        "time": parts[0].record.time,
        "is_paused": parts[-1].record.data.get("interrupted") is True,
        "status_before": status if status != entry.status else "",
        "findings": run.findings.filter(seq__in=[part.entry.seq for part in parts]),
        "linked": runs_named(run.project, [to_run_id(name) for name in linked]).values(),
        "diff_rows": _DIFF_ROWS // max(1, diffs),
        "has_request": RUN_ID.fullmatch(entry.approval or "") and _has_request(run, entry),
        "may_change": entry.outcome == "pending" or (is_call and selected.derived.is_pending),
    }


def _derived_steps(derived: Derived, seqs: list[int]) -> list[Context]:
    """What these records did to the derived state. A first result gets no diff, since the tab shows it already."""
    found = []
    for seq, note in sorted(derived.notes_at(seqs).items()):
        is_first = derived.is_first_result(note)
        changes = [] if is_first or not note.summary else derived.diff_between(seq - 1, seq)
        is_taken_back = (note.summary or "").startswith("taken back: ")
        kept_at = note.paths[0] if is_first else ""
        found.append(
            {"seq": seq, "changes": changes, "failure": note.failure, "kept_at": kept_at, "is_undone": is_taken_back}
        )
    return found


def _has_request(run: Run, entry: EntryRow) -> bool:
    if labels.kind_of(entry) == "approval":
        return not labels.is_reported(entry)
    return any(ApprovalSource.installed.cells({(run.pk, entry.approval or "")}))


def _sections_of(part: steps.Part, call: Record | None) -> Context:
    other = sections.other_fields(
        part.record, is_known=labels.kind_of(part.entry) in (*labels.OPERATION_KINDS, "message")
    )
    main = list(sections.titled(part.record, call))
    return {**part._asdict(), "sections": main, "other": other, "source": sections.source_fields(part.record)}
