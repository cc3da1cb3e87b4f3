"""The projection of approvals: one row for each, as its records leave it."""

from collections.abc import Iterable
from functools import partial

import msgspec

from approvals.core import model
from approvals.core.model import Approval
from approvals.models import ApprovalDraft, ApprovalRow
from runs.core.events.event import approval_id
from runs.core.events.records import Record
from runs.core.json import pointers
from runs.core.json.values import Json
from runs.core.problems import not_found
from runs.store import record_lines
from runs.store.projections.base import Applied, Projection

_PUBLISHED_AT_ONCE = 50


class Approvals(Projection):
    NAME, VERSION, MODEL = "approvals", 5, ApprovalRow
    UNCOMPARED = ("heard_at", "is_in_slack")

    def start(self) -> None:
        self._table: type[ApprovalDraft | ApprovalRow] = ApprovalDraft if self.is_refold else ApprovalRow
        self._rows: dict[str, ApprovalDraft | ApprovalRow] = {}  # Those that this transaction has read or changed.
        self.changed: dict[str, Approval | None] = {}  # Each as it was before this transaction.
        self._unsaved: dict[str, None] = {}  # In the order of their requests, which lists go by.
        self._values_when_asked: dict[str, dict[str, Json]] = self.memos.setdefault(self.NAME, {})  # By id and pointer.

    def find(self, id: str | None) -> Approval | None:
        if id and id not in self._rows and self.fold.folded.approvals.find(id):
            for row in self._table.objects.filter(run=self.run, slug=id):
                self._rows[id], row.run = row, self.run
        return self._rows[id].approval if id and id in self._rows else None

    def get(self, id: str | None) -> Approval:
        if approval := self.find(id):
            return approval
        raise not_found(f"The run {self.run.slug} has no approval {(id or '')[:200]!r}.")

    def row_of(self, id: str) -> ApprovalDraft | ApprovalRow:
        """The row of an approval that this transaction has read or changed."""
        return self._rows[id]

    def pending(self) -> list[Approval]:
        return self._in_order(self.fold.folded.approvals.pending)

    def _in_order(self, ids: Iterable[str]) -> list[Approval]:
        return sorted(map(self.get, ids), key=lambda approval: approval.seq)

    def apply(self, applied: Applied) -> None:
        record, effect, fold = applied.record, applied.effect, self.fold
        if not fold.folded.approvals.by_id:
            return
        if record.type == "approval.requested":
            self._put(model.opened(record, fold))
        elif record.type.startswith("approval.") and (approval := self.find(approval_id(record))):
            self._put(model.evolve(approval, record, fold))
        for id in dict.fromkeys(effect.approvals):
            self._put(model.with_outcome(self.get(id), fold, self._record_at))
        if effect.changes:
            affected = fold.folded.approvals.watches.affected_by(effect.changes, fold.state.value)
            for approval in self._in_order(affected):
                self._put(model.after_state_change(approval, fold, partial(self._when_asked, approval)))

    def _when_asked(self, approval: Approval, path: str) -> Json:
        """A value of the state at a request. It is kept, since reading it back costs in proportion to the state."""
        known = self._values_when_asked.setdefault(approval.id, {})
        if path not in known:
            known[path] = pointers.resolve(self.fold.state_at(approval.seq).value, path)
        return known[path]

    def _record_at(self, seq: int) -> Record:
        return next(record_lines.at(self.run, [seq]))

    def _put(self, approval: Approval) -> None:
        if approval.status != "pending":
            self._values_when_asked.pop(approval.id, None)
        row = self._rows.get(approval.id) or self._table(run=self.run)
        if row.document != msgspec.json.encode(approval).decode():
            self.changed.setdefault(approval.id, row.approval if row.document else None)
            row.fill(approval)
            self._rows[approval.id], self._unsaved[approval.id] = row, None

    def flush(self) -> None:
        for id in self._unsaved:
            self._rows[id].save()
        self._unsaved = {}

    def clear(self, after: int, through: int | None) -> None:
        if not after:
            ApprovalDraft.objects.filter(run=self.run).delete()

    def publish(self) -> bool:
        """Copy the drafts over the rows, which keep their place in lists and when their runtime was last heard."""
        drafts = list(ApprovalDraft.objects.filter(run=self.run).order_by("pk")[:_PUBLISHED_AT_ONCE])
        stored = ApprovalRow.objects.filter(run=self.run)
        rows = {row.slug: row for row in stored.filter(slug__in=[draft.slug for draft in drafts])}
        for draft in drafts:
            row = rows.get(draft.slug) or ApprovalRow()
            row.run = self.run
            row.fill(draft.approval)
            row.save()
            draft.delete()
        if len(drafts) == _PUBLISHED_AT_ONCE:
            return False
        for slug in list(stored.values_list("slug", flat=True)):
            if not self.fold.folded.approvals.find(slug):
                stored.filter(slug=slug).delete()
        return True
