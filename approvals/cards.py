"""The data that an approval's card shows, read for any number of cards in a few queries.

Expected changes and limits' totals take their own: see `approvals.expectations` and `approvals.reservations`.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db.models import Q, Window
from django.db.models.functions import RowNumber
from django.urls import reverse

from accounts import clock
from accounts.access import Principal
from approvals import expectations, grant_offers, inbox, policies, reservations, voters
from approvals.core import expectation, people
from approvals.core.expectation import Expectation
from approvals.core.limits import Standing
from approvals.core.model import Approval
from approvals.grant_offers import GrantOffer
from approvals.models import ApprovalRow
from runs.core.json.diff import Change, diff
from runs.core.json.pointers import MISSING
from runs.core.json.values import JsonObject, same
from runs.core.text import clip
from runs.core.timeline.entries import EntryRow
from runs.core.timeline.titles import describe, describe_changes
from runs.display import labels
from runs.models import Entry
from runs.store import entries

_STEPS = 4
_RECORDS_READ = 4 * _STEPS  # A call and its result make one step, and some records have nothing to say.
_EARLIER = 3
_LONGEST_TITLE = 200
_MOST_RECORDS = 100


class Step(NamedTuple):
    seq: int
    name: str
    text: str
    has_failed: bool
    was_refused: bool


class Earlier(NamedTuple):
    row: ApprovalRow
    has_same_args: bool
    edit: str


@dataclass
class Card:
    row: ApprovalRow
    who: Principal
    now: datetime
    steps: Sequence[Step] = ()
    earlier: Sequence[Earlier] = ()
    expected: Expectation | None = None
    is_expecting_an_edit: bool = False  # `expected` is of arguments that are only typed so far.
    standings: Sequence[Standing] = ()
    offer: GrantOffer | None = None

    @cached_property
    def approval(self) -> Approval:
        return voters.counted(self.who.project, self.row.approval)

    @cached_property
    def url(self) -> str:
        return reverse("approval", args=[self.who.project.name, self.row.run.slug, self.row.slug])

    @cached_property
    def version(self) -> str:
        """A hash that differs whenever the card would look different."""
        around = [
            self.status,
            self.outcome,
            self.approval.votes,
            self.is_awaited,
            self.row.run.control,
            self.row.run.name,
            self.expected,
            self.personal,
            self.offer,
            [each.reason for each in self.standings],
        ]
        earlier = [(each.row.pk, each.row.status, each.row.outcome) for each in self.earlier]
        return hashlib.sha256(f"{around}{earlier}{self.row.document}".encode()).hexdigest()[:10]

    @property
    def status(self) -> str:
        return self.approval.status_at(self.now)

    @property
    def outcome(self) -> str | None:
        return self.approval.outcome_at(self.now)

    @property
    def is_pending(self) -> bool:
        return self.status == "pending"

    @cached_property
    def is_awaited(self) -> bool:
        return self.is_pending and self.row.is_awaited

    @property
    def has_short_summary(self) -> bool:
        return _fits_a_title(self.approval.request.summary or "") and not self.approval.request.is_question

    @property
    def has_short_question(self) -> bool:
        return _fits_a_title(self.approval.request.question)

    @property
    def is_titled_by_summary(self) -> bool:
        return self.has_short_summary and not self.approval.has_other_args

    @property
    def title(self) -> str:
        """The runtime's summary, unless an edit has made it untrue."""
        request = self.approval.request
        if request.is_question:
            return clip(request.question, _LONGEST_TITLE if self.has_short_question else 80)
        if self.approval.has_other_args:
            return f"{request.tool or 'Arguments'}, edited: {describe(self.edit)}"
        return (request.summary if self.has_short_summary else request.tool) or "Change the state"

    @property
    def effect(self) -> str:
        """What its change does, in a line."""
        return describe_changes(self.approval.changes)

    @cached_property
    def deviation(self) -> list[Change]:
        """How the arguments that ran differ from those on the card."""
        approval = self.approval
        is_comparable = approval.ran_args is not None and approval.ran_tool == approval.request.tool
        return diff(approval.args, approval.ran_args) if approval.is_alarming and is_comparable else []

    @property
    def has_args(self) -> bool:
        return not same(self.approval.args, {})

    @cached_property
    def blocked_reason(self) -> str:
        return inbox.why_not(self.who, self.approval)

    @property
    def can_decide(self) -> bool:
        return self.is_pending and not self.blocked_reason

    @property
    def has_voted(self) -> str:
        """Why this person has no vote left to cast, or nothing if they have one."""
        if self.who.by in self.approval.votes:
            return "You have approved."
        is_taken = (
            self.can_decide and self.approval.votes and not people.free_seat(self.approval, voters.person_of(self.who))
        )
        return "Your vote has been cast: a person and their stand-in count as one." if is_taken else ""

    @property
    def can_grant(self) -> bool:
        return bool(self.offer and self.can_decide and people.may_give_grant(self.approval, voters.person_of(self.who)))

    @property
    def personal(self) -> tuple[str, str, bool]:
        """All that depends on who looks. People for whom it is equal are sent one rendering."""
        return self.blocked_reason, self.has_voted, self.can_grant

    @property
    def can_batch(self) -> bool:
        return self.can_decide and self.approval.terms.risk != "high" and not self.approval.request.is_question

    @property
    def changes(self) -> list[Change]:
        return [Change.from_json(change) for change in self.approval.changes]

    @property
    def moved(self) -> list[Change]:
        return [Change.from_json(change) for change in self.approval.moved]

    @cached_property
    def edit(self) -> list[Change]:
        return diff(self.approval.request.args, self.approval.args) if self.approval.edited else []

    @cached_property
    def preview(self) -> list[Change]:
        sides = self.approval.request.preview or {}
        return diff(sides.get("before", MISSING), sides.get("after", MISSING))

    @property
    def preview_rest(self) -> JsonObject:
        """What the runtime put beside the two sides, such as a file's name."""
        sides = self.approval.request.preview or {}
        return {key: value for key, value in sides.items() if key not in ("before", "after")}

    def whole(self) -> JsonObject:
        """Every value that the card may cut short, under the names that its links use."""
        request = self.approval.request
        diffs = {"changes": self.changes, "moved": self.moved, "edit": self.edit, "preview_diff": self.preview}
        diffs["deviation"] = self.deviation
        return {
            **self.approval.as_json(self.now),
            **expectation.as_json(self.expected),
            "change": request.change,
            "depends_on": request.depends_on,
            **{name: [change.as_json() for change in changes] for name, changes in diffs.items()},
        }


def cards_of(
    who: Principal, rows: Sequence[ApprovalRow], held: Mapping[int, str] | None = None, *, is_deciding: bool = False
) -> list[Card]:
    """Cards for rows that were loaded with their runs. Those whose version is in `held`, by row, are left out."""
    if not rows:
        return []
    now, decided = clock.now(), _decided_before(rows)
    cards = [Card(row, who, now, earlier=_earlier_of(row, decided)) for row in rows]
    approvals = voters.all_counted(who.project, [row.approval for row in rows])
    runs = {row.run.slug: row.run for row in rows}
    expected = expectations.of_all(who.project, approvals, now, runs, is_deciding=is_deciding)
    for card, approval, each in zip(cards, approvals, expected, strict=True):
        card.approval, card.expected = approval, each
    if pending := [card for card in cards if card.is_pending and not card.approval.request.is_question]:
        policy = policies.in_force(who.project)
        offers = grant_offers.of_all([card.row for card in pending], policy)
        totals = reservations.of_pending(who.project, policy, [card.approval for card in pending], now)
        for card, standings in zip(pending, totals, strict=True):
            is_over = any(each.is_over for each in standings)
            card.standings, card.offer = standings, None if is_over else offers.get(card.row.pk)
    cards = [card for card in cards if not held or card.version != held.get(card.row.pk)]
    near = entries.within([(card.row.run_id, card.row.seq - _RECORDS_READ, card.row.seq - 1) for card in cards])
    for card in cards:
        card.steps = _steps_of(card.row, near)
    return cards


def _fits_a_title(text: str) -> bool:
    return 0 < len(text.strip()) <= len(text) <= _LONGEST_TITLE and "\n" not in text


def _steps_of(row: ApprovalRow, found: list[EntryRow]) -> list[Step]:
    near = [each for each in found if each.run_id == row.run_id and row.seq - _RECORDS_READ <= each.seq < row.seq]
    answered = {each.begin_seq for each in near}
    near.sort(key=lambda each: (each.sort_time, each.seq))
    steps = [
        _step_of(each)
        for each in near
        if each.seq not in answered and not each.duplicate_of and each.type != "trace.source"
        if not _ends_a_refused_gate(each, near)
    ]
    return ([step for step in steps if step.text or step.has_failed] or steps)[-_STEPS:]


def _step_of(entry: EntryRow) -> Step:
    was_refused = entry.type == "tool.result" and entry.outcome == "rejected"
    text = labels.title_of(entry) or entry.summary or ""
    return Step(entry.seq, labels.name_of(entry), text, entry.outcome == "failed", was_refused)


def _ends_a_refused_gate(entry: EntryRow, near: list[EntryRow]) -> bool:
    """A gate's own step is logged as failed when its call was refused. Nothing failed, and the call says the rest."""
    if entry.type != "step.finished" or entry.outcome != "failed" or entry.ref is None:
        return False
    results = [
        each for each in near if each.type == "tool.result" and each.parent == entry.ref and each.seq < entry.seq
    ]
    return bool(results) and (results[-1].outcome, results[-1].name) == ("rejected", entry.name)


def _decided_before(rows: Sequence[ApprovalRow]) -> list[ApprovalRow]:
    """For each run and tool among `rows`, the last approvals that were decided before theirs closed."""
    tools = Q(tool__in={row.tool for row in rows}) | Q(tool=None)
    alike = Q(run__in={row.run_id for row in rows if not row.closed_at}) & tools
    for row in rows:
        if row.closed_at:
            alike |= Q(run=row.run_id, tool=row.tool, closed_at__lt=row.closed_at)
    newest = ("-closed_at", "-pk")
    decided = ApprovalRow.objects.filter(alike, decided_by__isnull=False)
    ranked = decided.alias(place=Window(RowNumber(), partition_by=("run", "tool"), order_by=newest))
    return list(ApprovalRow.objects.filter(pk__in=ranked.filter(place__lte=_EARLIER).values("pk")).order_by(*newest))


def _earlier_of(row: ApprovalRow, decided: list[ApprovalRow]) -> list[Earlier]:
    return [
        Earlier(other, bool(row.tool) and same(other.approval.args, row.approval.args), _edit_of(other.approval))
        for other in decided
        if (other.run_id, other.tool, other.is_question) == (row.run_id, row.tool, row.is_question)
        and (row.closed_at is None or (other.closed_at is not None and other.closed_at < row.closed_at))
    ]


def _edit_of(approval: Approval) -> str:
    return describe(diff(approval.request.args, approval.args)) if approval.has_other_args else ""


def records_of(row: ApprovalRow) -> list[Entry]:
    """The entries of the request and of every later record that names it, less what a trace repeats."""
    naming = Entry.objects.filter(
        run=row.run_id, seq__range=(row.seq, row.run.last_seq), approval=row.slug, duplicate_of=None
    )
    return list(naming.order_by("seq")[:_MOST_RECORDS])
