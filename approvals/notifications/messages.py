"""The text of notifications. Arguments never leave the server: the link leads to them, behind the sign-in."""

from collections.abc import Iterator
from datetime import datetime

from approvals.core.model import Approval
from runs.core import times
from runs.core.failures.failure import title_of
from runs.core.json.values import JsonObject
from runs.core.text import clip
from runs.models import Failure

_FIELDS = (
    *("id", "run", "status", "tool", "summary", "risk", "rule", "needed", "votes", "group"),
    *("requested_by", "expires_at", "decided_by", "reason", "edited", "outcome", "ran_tool"),
)
_OPENINGS = {
    "requested": "Approval needed",
    "escalated": "Still waiting for approval",
    "edited": "Edited, and waiting for approval",
}
_QUESTION_OPENINGS = {"requested": "Question", "rejected": "Declined"}
_DECIDED = ("approved", "rejected")
# Look-alikes for what a chat service or mail reader would take as markup, a mention or a command.
_INERT = str.maketrans("<>[]@*`~|\\&", "‹›［］＠∗ˋ∼∣∖＆")


def payload_of(approval: Approval, project: str, change: str, at: datetime) -> JsonObject:
    """The body of a webhook, still without its link."""
    fields = approval.as_json(at)
    data = {name: clip(value, 1000) if isinstance(value := fields[name], str) else value for name in _FIELDS}
    data["deciders"] = approval.deciders
    data["question"] = fields["question"] and clip(fields["question"], 1000)
    data["escalated_to"] = approval.escalated_to
    data["reasons"] = [each | {"reason": clip(each["reason"], 1000)} for each in fields["reasons"]]
    if approval.has_other_args:  # The runtime's summary is of other arguments, and the new ones may not be sent.
        data["summary"] = f"{data['tool']}, with arguments edited by {_name(approval.edited_by or '')}"
    name = f"approval.{change.replace(' ', '_')}"
    return {"type": name, "timestamp": times.stamp(at), "data": {"project": project, **data}}


def failure_payload(first: Failure | None, project: str, at: datetime) -> JsonObject:
    """The same for a new failure group, or with None, for there being more of them than are told."""
    if first is None:
        return {"type": "failure.more", "timestamp": times.stamp(at), "data": {"project": project}}
    data = {"id": first.group, "title": title_of(first.name, first.pattern), "run": first.run.slug, "seq": first.seq}
    return {"type": "failure.new", "timestamp": times.stamp(at), "data": {"project": project, **data}}


def _name(by: str) -> str:
    return by.removeprefix("user:")


def inert(text: str) -> str:
    """Text from a log, made unable to format, link to or mention anything, or to hide part of itself."""
    shown = "".join(each if each.isprintable() else f"U+{ord(each):04X}" for each in clip(text, 200))
    return shown.translate(_INERT).replace("://", "∶//").replace("www.", "www․")


def title_and_text(payload: JsonObject) -> tuple[str, str]:
    data, change = payload["data"], payload["type"].partition(".")[2]
    if change == "test":
        return "Foldline test", f"Notifications for {data['project']} arrive here.\n{data['url']}"
    if payload["type"] == "failure.more":
        return "More new failures", f"{data['project']} has more than are told in an hour. See them all:\n{data['url']}"
    if payload["type"] == "failure.new":
        where = f"First seen in run {inert(data['run'])} in {data['project']}, at step {data['seq']}"
        return f"New failure: {inert(data['title'])}", f"{where}\n{data['url']}"
    question = data.get("question")  # Messages that an earlier release queued lack it, and `escalated_to`.
    lines = [f"Run {inert(data['run'])} in {data['project']}"]
    if data["tool"] and data["summary"]:
        lines.append(f"Tool: {inert(data['tool'])}")
    if change in _OPENINGS:
        groups = " or ".join(inert(each) for each in (data["group"], data.get("escalated_to")) if each)
        among = f", from {groups}" if data["group"] else ""
        lines += [] if question else [f"Risk: {data['risk']}. Approvers needed: {data['needed']}{among}."]
        lines.append(f"Expires {data['expires_at'][:16].replace('T', ' ')} UTC")
    else:
        lines += _how_it_ended(data, change)
    subject = inert(question or data["summary"] or data["tool"] or "a change to the state")
    opening = (_QUESTION_OPENINGS if question else _OPENINGS).get(change)
    return f"{opening or change.replace('_', ' ').capitalize()}: {subject}", "\n".join([*lines, data["url"]])


def _how_it_ended(data: JsonObject, change: str) -> Iterator[str]:
    if change == "ran_unapproved" and data["status"] == "approved":
        yield f"{inert(data['ran_tool'] or 'It')} ran before it was approved, or when the approval no longer held."
    elif change == "ran_unapproved":
        yield f"{inert(data['ran_tool'] or 'It')} ran without being approved. The request is {data['status']}."
    elif change == "ran_differently":
        yield f"{inert(data['ran_tool'] or 'It')} ran, but not as approved. The link shows what ran."
    # Messages that an earlier release queued have no `deciders` or `reasons`.
    if data["decided_by"]:
        verb = f"{data['status'].capitalize()} by" if change.startswith("ran_") and data["status"] in _DECIDED else "By"
        yield f"{verb}: {', '.join(map(inert, data.get('deciders') or [data['decided_by']]))}"
    standing = [each for each in data.get("reasons", ()) if not each["lapsed"]]
    if data["status"] == "approved" and len(standing) > 1:
        yield from (f"Reason of {inert(_name(each['by']))}: {inert(each['reason'])}" for each in standing)
    elif data["reason"]:
        yield f"Reason: {inert(data['reason'])}"
