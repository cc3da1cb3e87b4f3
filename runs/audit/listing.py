"""Reads the rows of the audit, a page at a time by key. No cursor stays open between pages."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from accounts.models import Project
from runs.audit.filters import TOOL_TYPES, AuditFilters
from runs.audit.hooks import ApprovalCells, ApprovalSource
from runs.core.events import records
from runs.core.events.types import REPORTED
from runs.evidence import audit_csv
from runs.evidence.chains import parse
from runs.models import Entry
from runs.store import record_lines
from runs.store.entries import LINE_IF_SHORT, compared

# The types whose arguments are the approved ones, although the record need not repeat them.
_GRANTS = ("approval.approved", "approval.claimed")


class AuditCursor(NamedTuple):
    recorded: int
    run_id: int
    seq: int


class AuditItem(NamedTuple):
    cursor: AuditCursor
    title: str
    record: records.Record
    row: audit_csv.AuditRow
    approval: ApprovalCells | None


class AuditListing:
    """Entries in the audit's order: by when they were recorded, or those of one run by seq."""

    def __init__(self, entries: QuerySet[Entry], wanted: AuditFilters) -> None:
        self._key: Sequence[str] = ("seq",) if wanted.run else AuditCursor._fields
        # Each side of a page gets one bound. Given two, SQLite may seek to the looser and scan from there.
        low, high = (None if time is None else AuditCursor(time, 0, 0) for time in (wanted.start, wanted.end))
        if wanted.run:
            entries, low, high = _between(entries, AuditCursor._fields, low, high), None, None
        self._entries, self._low, self._high = entries, low, high

    @classmethod
    def of(cls, project: Project, wanted: AuditFilters, *, with_project_log: bool = True) -> "AuditListing":
        return cls(wanted.entries(project, with_project_log=with_project_log), wanted)

    def last(self) -> AuditCursor | None:
        found = self._ordered(None, None, backwards=True).values_list(*AuditCursor._fields).first()
        return None if found is None else AuditCursor(*found)

    def page(
        self, size: int, *, after: AuditCursor | None = None, before: AuditCursor | None = None, backwards: bool = False
    ) -> Iterator[AuditItem]:
        entries = self._ordered(after, before, backwards)
        columns = (*AuditCursor._fields, "approval", "name", "title", LINE_IF_SHORT)
        page = list(entries.values_list(*columns)[:size])
        keys = {(run_id, approval) for _, run_id, _, approval, *_ in page if approval}
        approvals = dict(ApprovalSource.installed.cells(keys)) if keys else {}
        for recorded, run_id, seq, approval, name, title, line in page:
            line = line or record_lines.whole(run_id, seq)
            record = parse(line, "A stored line")
            row = audit_csv.row_of(record, records.hash_of(line))
            cells = approvals.get((run_id, approval))
            # A fork may ask again under an id that its copied records also use.
            cells = None if record.origin or record.type.startswith(REPORTED) else cells
            row = _completed(row, record, approval, name, cells)
            yield AuditItem(AuditCursor(recorded, run_id, seq), title, record, row, cells)

    def through(self, last: AuditCursor | None) -> Iterator[audit_csv.AuditRow]:
        """Every row up to `last`, oldest first."""
        cursor = None
        while last:
            count = 0
            for found in self.page(record_lines.PAGE_ROWS, after=cursor, before=last._replace(seq=last.seq + 1)):
                cursor, count = found.cursor, count + 1
                yield found.row
            if count < record_lines.PAGE_ROWS:
                return

    def _ordered(self, after: AuditCursor | None, before: AuditCursor | None, backwards: bool) -> QuerySet[Entry]:
        low = max(filter(None, (self._low, after)), default=None)
        high = min(filter(None, (self._high, before)), default=None)
        return _between(self._entries, self._key, low, high).order_by(*("-" * backwards + name for name in self._key))


def _between(
    entries: QuerySet[Entry], key: Sequence[str], low: AuditCursor | None, high: AuditCursor | None
) -> QuerySet[Entry]:
    for operator, cursor in ((">", low), ("<", high)):
        if cursor:
            entries = entries.filter(compared({name: getattr(cursor, name) for name in key}, operator))
    return entries


def _completed(
    row: audit_csv.AuditRow, record: records.Record, approval: str | None, name: str | None, cells: ApprovalCells | None
) -> audit_csv.AuditRow:
    """Add what only the fold knows: the call that a result ends, and the approval that it ran under."""
    if name and not row.tool and record.type in TOOL_TYPES:
        row = row._replace(tool=name)
    if approval:
        row = row._replace(approval=approval)
    if cells:
        args = row.args or (cells.args if record.type in _GRANTS else "")
        changes = row.changes or (cells.change if row.decision else "")  # Committed only where it is "approved".
        row = row._replace(tool=row.tool or cells.tool, args=args, changes=changes, **cells.columns)
    return row
