"""`{% load console %}`: approvals and steering, also for the pages of `runs`, which cannot import them."""

import re

from django import template
from django.utils.safestring import SafeString
from django.utils.text import get_text_list

from accounts.access import Principal
from approvals import inbox, question_forms, run_header
from approvals.cards import Card, cards_of
from approvals.core import durations, limits
from approvals.core.model import Approval
from runs.core import text
from runs.core.derived.model import ROOT
from runs.core.json.diff import Change
from runs.core.json.values import Json
from runs.display import diffs, values
from runs.display.text import RenderBudget, space_out_json
from runs.models import Run

_PLAIN_PATH = re.compile(r"(/[\w-]{1,40}){1,8}", re.ASCII)
_MOST_BRIEF = 12

register = template.Library()
register.simple_tag(run_header.gauges_of)
register.simple_tag(run_header.ignored_limits_of)
register.simple_tag(run_header.hold_of)
register.filter(run_header.before_last_change)
register.simple_tag(question_forms.inputs_of, name="question_inputs")
register.filter(question_forms.shown_answer)
register.filter("amount", limits.as_text)


@register.simple_tag
def pending_cards(who: Principal, run: Run) -> list[Card]:
    if run.status not in ("waiting", "paused", "halted"):
        return []
    return cards_of(who, inbox.pending(who, inbox.InboxFilters(only_run=run.slug)).rows)


@register.filter
def display_name(by: str | None) -> str:
    """A record's `by` as words for a sentence: "user:ines" gives "ines"."""
    kind, _, name = (by or "").partition(":")
    names = {
        "user": name,
        "key": f"key {name}",
        "policy": "the policy",
        "grant": "a grant",
        "system": "Foldline",
        "cli": "the command line",
    }
    return names.get(kind, by or "")


@register.filter
def display_names(people: list[str]) -> str:
    return get_text_list([display_name(by) for by in people], "and")


@register.filter
def deciders(approval: Approval) -> str:
    """Everyone who approved it, or the one who rejected or answered it."""
    names = get_text_list([decider(approval, by) for by in approval.deciders], "and")
    return f"a grant from {names}" if approval.grant else names


@register.filter
def decider(approval: Approval, by: str) -> str:
    absent = approval.stand_ins.get(by)
    return f"{display_name(by)} (for {display_name(absent)})" if absent else display_name(by)


@register.filter
def status_word(approval: Approval, status: str) -> str:
    return "declined" if status == "rejected" and approval.request.is_question else status


@register.filter
def service(channel: str) -> str:
    """The service of a decision's channel, such as Slack. The rest of it is ids."""
    return channel.partition(":")[0].capitalize()


@register.filter
def seconds(length: float) -> str:
    return durations.as_text(length)


@register.filter
def brief(value: Json) -> str:
    """The start of a value, for a row that links to the whole."""
    start = space_out_json(text.brief(value, 90))
    return start.removeprefix("{").removesuffix("}") if isinstance(value, dict) and value else start


@register.filter
def derived_path(pointer: str) -> SafeString:
    """A pointer under /derived as `orders.17.status`: there a number is mostly an id. Odd keys are quoted."""
    inner = pointer.removeprefix(ROOT)
    if _PLAIN_PATH.fullmatch(inner):
        return SafeString(inner[1:].replace("/", "."))
    return SafeString(values.path(inner, RenderBudget({}, markers=3)))


@register.filter
def are_brief(changes: list[Change]) -> bool:
    """Whether they are few, and each fits on a line."""
    sides = (side for change in changes for side in (change.before, change.after))
    return len(changes) <= _MOST_BRIEF and not any(
        values.is_branch(each) or values.is_long_text(each) for each in sides
    )


@register.filter
def before_and_after(change: Change, lengths: dict[str, int]) -> SafeString:
    return SafeString(diffs.one_line(change, RenderBudget(lengths, markers=3)))


@register.filter
def steering_state(run: Run) -> str:
    """Active, paused, halted or ended: this chooses the steering buttons."""
    if run.status in ("paused", "halted"):
        return run.status
    return "ended" if run.status in ("completed", "failed") else "active"
