"""Stored requests as a policy's conditions saw them, for trying another policy on them."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from django.db.models import Min

from approvals.core.policy import Subject, paths_of
from approvals.models import ApprovalRow
from runs.core.json.diff import Change
from runs.models import Entry


class Successes:
    """When each tool first succeeded in each of some runs."""

    def __init__(self, runs: Collection[int]) -> None:
        self._firsts: dict[int, list[tuple[str, int]]] = defaultdict(list)
        results = Entry.objects.filter(run__in=runs, type="tool.result", outcome="ok", duplicate_of=None)
        for run, tool, seq in results.values_list("run", "name").annotate(first=Min("seq")):
            self._firsts[run].append((tool or "", seq))

    def before(self, run: int, seq: int) -> list[str]:
        return [tool for tool, first in self._firsts[run] if first < seq]


def of_requests(rows: Sequence[ApprovalRow], *, watches_succeeded: bool) -> list[Subject]:
    successes = Successes({row.run_id for row in rows} if watches_succeeded else set())
    return [_of_request(row)._replace(succeeded=successes.before(row.run_id, row.seq)) for row in rows]


def _of_request(row: ApprovalRow) -> Subject:
    approval, request = row.approval, row.approval.request
    effects = [Change.from_json(each | {"path": each["path"].removeprefix("/state")}) for each in approval.changes]
    asker, paths = (approval.requested_by, approval.actor or "", approval.run), paths_of(request.change, effects)
    return Subject(request.tool or "", approval.args, *asker, paths, request.decimal_args, request.namespace)
