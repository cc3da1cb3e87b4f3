"""The audit's columns about an approval: who asked, who allowed it, under which rule, and whether it ran."""

from collections.abc import Collection, Iterator

import msgspec
from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import Concat

from accounts import clock
from approvals import selectors
from approvals.core.model import Approval
from approvals.models import ApprovalRow, GrantRow
from runs.audit.hooks import ApprovalCells, ApprovalSource, Key
from runs.core.events.types import REPORTED
from runs.core.timeline.titles import describe_changes
from runs.evidence.audit_csv import as_json, cell
from runs.models import Entry

_decode = msgspec.json.Decoder(Approval).decode


class StoredApprovals(ApprovalSource):
    def cells(self, keys: Collection[Key]) -> Iterator[tuple[Key, ApprovalCells]]:
        rows = ApprovalRow.objects.filter(run_id__in={run for run, _ in keys}, slug__in={id for _, id in keys})
        # Runs often share ids, so the keys are narrowed before any document, which may be large, is read.
        wanted = [pk for pk, run, id in rows.values_list("pk", "run_id", "slug") if (run, id) in keys]
        documents = ApprovalRow.objects.filter(pk__in=wanted).values_list("run_id", "slug", "document")
        for run, id, document in documents.iterator(8):
            yield (run, id), _cells(_decode(document))

    def with_outcome(self, outcome: str) -> Q:
        return _about(ApprovalRow.objects.filter(selectors.with_outcome(outcome)))

    def by_grants_of(self, people: Collection[str]) -> Q:
        return Q(by__in=GrantRow.objects.filter(given_by__in=people).values_list(Concat(Value("grant:"), "slug")))

    def for_tool(self, tool: str) -> Q:
        return _about(ApprovalRow.objects.filter(tool=tool))


def _about(rows: QuerySet[ApprovalRow]) -> Q:
    own = rows.filter(run=OuterRef("run"), slug=OuterRef("approval"))
    # A call may come before its request. But a fork may ask again under an id that its copied records also use.
    forked_since = Entry.objects.filter(run=OuterRef("run"), seq__gt=OuterRef("seq"), type="console.forked")
    is_live = Q(Exists(own.filter(seq__lte=OuterRef("seq")))) | ~Q(Exists(forked_since))
    return Q(Exists(own), is_live, approval__isnull=False) & ~Q(type__startswith=REPORTED)


def _cells(approval: Approval) -> ApprovalCells:
    request, terms = approval.request, approval.terms
    columns = {
        "requested_by": approval.requested_by,
        "approvers": "; ".join(approval.votes),
        "rule": terms.rule or "",
        "policy_version": str(terms.version),
        "risk": terms.risk,
        "digest": approval.digest,
        "requested_args": cell(as_json(request.args)),
        "outcome": approval.outcome_at(clock.now()) or "",
        "ran_args": cell(as_json(approval.ran_args)),
    }
    args, change = cell(as_json(approval.args)), cell(as_json(request.change))
    effect = describe_changes(approval.changes)
    ran_tool = approval.ran_tool or ""
    return ApprovalCells(cell(request.tool or ""), args, change, columns, effect, ran_tool)
