"""The interface by which the audit reads approvals. That app sets `ApprovalSource.installed`."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from django.db.models import Q

Key = tuple[int, str]  # A run's primary key, and an approval's id.


class ApprovalCells(NamedTuple):
    """An approval as it now stands, as the text of cells."""

    tool: str
    args: str  # Those to run, edits included.
    change: str
    columns: dict[str, str]
    effect: str  # What its change does, in a line.
    ran_tool: str


class ApprovalSource:
    installed: "ApprovalSource"

    def cells(self, keys: Collection[Key]) -> Iterator[tuple[Key, ApprovalCells]]:
        return iter(())

    def with_outcome(self, outcome: str) -> Q:
        """A condition that matches the entries about an approval with this outcome."""
        return Q(pk__in=[])

    def by_grants_of(self, people: Collection[str]) -> Q:
        """A condition that matches the entries made by a grant that one of these people gave."""
        return Q(pk__in=[])

    def for_tool(self, tool: str) -> Q:
        """A condition that matches the entries about an approval of this tool."""
        return Q(pk__in=[])


ApprovalSource.installed = ApprovalSource()
