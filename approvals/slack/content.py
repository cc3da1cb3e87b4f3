"""The message that stands for an approval at one moment, and the replies that alert people to it."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from approvals.core.model import Approval
from approvals.notifications import messages
from approvals.slack import blocks, details, modals
from approvals.slack.details import name_of
from runs.core.json.values import JsonObject, as_text
from runs.core.text import clip

APPROVE, REJECT, ANSWER = "approve", "reject", "answer"
HIGH_RISK = "It is high risk, so it is shown and decided only in Foldline."
TOO_LONG = "It is too long to show whole in Slack, so it is shown and decided only in Foldline."
_MOST_REASONS = 3


class Place(NamedTuple):
    project: str
    url: str  # Of the card.


class Content(NamedTuple):
    text: str  # For notifications and screen readers.
    blocks: list[JsonObject]
    digest: str = ""  # What its buttons decide, if it has any.


def why_only_a_link(approval: Approval) -> str:
    """Why Slack may neither show nor decide it, even for a target that has opted in. Else nothing."""
    if approval.terms.risk == "high":
        return HIGH_RISK
    try:
        details.of(approval)
        if approval.request.is_question:
            modals.for_answer(approval, "")
    except blocks.TooLong:
        return TOO_LONG
    return ""


def brief(approval: Approval, place: Place, now: datetime, note: str = "", change: str = "") -> Content:
    """The few lines that any target gets, and a link."""
    title, lines = _usual_lines(approval, place, now, change)
    lines += [*_votes(approval, now), *_outcome(approval, now), *filter(None, [note])]
    return Content(title, [_heading(title, lines, blocks.link(place.url, "Open in Foldline"))])


def in_full(approval: Approval, place: Place, now: datetime) -> Content:
    """With details and, while it is pending, buttons. What may not be shown gets `brief`."""
    if note := why_only_a_link(approval):
        return brief(approval, place, now, note)
    title, (run, *lines) = _usual_lines(approval, place, now)
    status = [each for each in lines if not each.startswith("Tool: ")]
    status += [*_votes(approval, now), *_said(approval, now), *_outcome(approval, now)]
    shown = [
        _heading(title, [run]),
        blocks.rich_text(*details.of(approval)),
        blocks.rich_text(*_lines(status), blocks.link(place.url, "Open in Foldline")),
    ]
    if approval.status_at(now) != "pending":
        return Content(title, shown)
    return Content(title, [*shown, {"type": "actions", "elements": list(_buttons(approval))}], approval.digest)


def _usual_lines(approval: Approval, place: Place, now: datetime, change: str = "") -> tuple[str, list[str]]:
    payload = messages.payload_of(approval, place.project, change or _standing(approval, now), now)
    payload["data"]["url"] = place.url
    title, text = messages.title_and_text(payload)
    return blocks.one_line(title, approval.mask_lengths), text.split("\n")[:-1]


def _standing(approval: Approval, now: datetime) -> str:
    """The change whose notification says how it stands."""
    if approval.is_alarming:
        return approval.outcome or ""
    if (status := approval.status_at(now)) != "pending":
        return status
    return "escalated" if approval.escalated else "edited" if approval.edited else "requested"


def _heading(title: str, lines: list[str], *rest: JsonObject) -> JsonObject:
    return blocks.rich_text(blocks.line(title, is_bold=True), *_lines(lines), *rest)


def _lines(lines: list[str]) -> list[JsonObject]:
    return [blocks.line("\n".join(map(blocks.one_line, lines)))] if lines else []


def _names(people: list[str]) -> str:
    return clip(", ".join(map(name_of, people)), 300)


def _votes(approval: Approval, now: datetime) -> Iterator[str]:
    if approval.status_at(now) != "pending":
        return
    if approval.votes:
        yield f"{len(approval.votes)} of {approval.needed} approvals: {_names(approval.votes)}"
    if approval.voided_votes:
        yield f"Lapsed when the request changed: the vote of {_names(approval.voided_votes)}"
    if approval.uncounted_votes:
        yield f"Not counted, since they lost the right to decide this: {_names(approval.uncounted_votes)}"


def _said(approval: Approval, now: datetime) -> Iterator[str]:
    if approval.status_at(now) == "pending":
        standing = [each for each in approval.reasons if not each.lapsed]
        yield from (f"{name_of(each.by)} said: {clip(each.reason, 200)}" for each in standing[-_MOST_REASONS:])
    elif approval.status == "answered":
        yield f"Answer: {clip(as_text(approval.answer), 500)}"


def _outcome(approval: Approval, now: datetime) -> Iterator[str]:
    if approval.request.tool and not approval.is_alarming and (outcome := approval.outcome_at(now)):
        yield f"Outcome: {outcome}"


def _buttons(approval: Approval) -> Iterator[JsonObject]:
    if approval.request.is_question:
        yield blocks.button("Answer", ANSWER, approval.digest, "primary")
    elif not approval.failure:
        yield blocks.button("Approve", APPROVE, approval.digest, "primary")
    yield blocks.button(modals.refusal_label(approval), REJECT, approval.digest, "danger")
