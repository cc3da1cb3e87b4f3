"""Checks an event, and normalises it to the form that is stored."""

import re
from functools import lru_cache
from typing import Any

import msgspec

from runs.core import limits, times
from runs.core.events.types import REPORTED, RUNTIME_TYPES, SERVER_TYPES, TYPES
from runs.core.json import changes
from runs.core.json.values import Json, JsonObject, depth, dumps, too_deep
from runs.core.problems import Problem, forbidden, too_large

_SEPARATORS = str.maketrans("", "", "._- \t")
_GUARDED = ("approval.", "console.")
_KNOWN = {name.translate(_SEPARATORS): name for name in (*RUNTIME_TYPES, *SERVER_TYPES)}
_KNOWN |= {f"reported{key}": REPORTED + name for key, name in _KNOWN.items() if name.startswith(_GUARDED)}
_KNOWN |= {alias.translate(_SEPARATORS): each.name for each in TYPES.values() for alias in each.aliases}
_GUARDED_PATTERN = re.compile(r"[._\-\s]*(?:(?i:approval|console)[._\-\s]|(?:[Aa]pproval|[Cc]onsole)[A-Z])")
_ALIASES = (("call_id", "correlation_id"), ("ts", "time"), ("timestamp", "time"))
_FIELDS = frozenset(("type", "id", "time", "actor", "step", "correlation_id", "parent_id", "data", "change"))


class Event(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    id: str | None = None
    type: str
    time: str | None = None
    actor: str | None = None
    step: str | None = None
    correlation_id: str | None = None
    parent_id: str | None = None
    data: dict[str, Any]
    change: dict[str, Any] | None = None


def normalise(raw: Json) -> Event:
    """Check one event and return it in the stored form. `raw` is left as it was."""
    if not isinstance(raw, dict):
        raise Problem("bad_event", 'An event must be a JSON object, such as {"type": "message"}.')
    given = raw.get("type")
    if not isinstance(given, str) or not given.strip():
        raise Problem("bad_event", 'An event needs a "type" that is a string, such as "tool.called".')
    data = raw.get("data")
    if data is None:
        data = {}
    elif not isinstance(data, dict):
        raise Problem("bad_event", '"data" must be a JSON object. Put the value under a key.')
    if not _FIELDS.issuperset(raw):
        raw, data = _gather_extras(raw, data)

    name, is_human_input = _canonical_type(given) if len(given) < 100 else (given, False)
    time, change = raw.get("time"), raw.get("change")
    if is_human_input:
        data = {**data, "role": "user"}
    if change is not None:
        changes.check(change)
        if name == "approval.requested":
            # A request's change is only a proposal, wherever it was put: it must not apply unapproved.
            if data.get("change") is not None:
                raise Problem("bad_event", 'Give a request\'s "change" once, inside "data".')
            data, change = {**data, "change": change}, None
    event = Event(
        id=_label(raw, "id"),
        type=name,
        time=None if time is None else times.normalise(time),
        actor=_label(raw, "actor"),
        step=_label(raw, "step"),
        correlation_id=_label(raw, "correlation_id"),
        parent_id=_label(raw, "parent_id"),
        data=data,
        change=change,
    )
    check_size(event)
    return event


@lru_cache(maxsize=512)
def _canonical_type(given: str) -> tuple[str, bool]:
    squashed = given.lower().translate(_SEPARATORS)
    return _KNOWN.get(squashed, given), squashed == "humaninput"


def _gather_extras(raw: JsonObject, data: JsonObject) -> tuple[JsonObject, JsonObject]:
    raw, data = dict(raw), dict(data)
    for alias, name in _ALIASES:
        if alias in raw and raw.get(name) is None:
            raw[name] = raw.pop(alias)
    for key, value in raw.items():
        if key not in _FIELDS:
            name = key
            while name in data:  # Neither value is dropped when both levels use one key.
                name = f"outer_{name}"
            data[name] = value
    return raw, data


def _label(raw: JsonObject, field: str) -> str | None:
    value = raw.get(field)
    if value is None or isinstance(value, str):
        return value or None
    if type(value) in (int, float):
        return str(value)
    raise Problem("bad_event", f'"{field}" must be a string or a number.')


def check_size(event: Event) -> None:
    try:
        encoded = dumps(event)
    except RecursionError:
        raise too_deep() from None
    if len(encoded) > limits.EVENT_BYTES:
        most = limits.EVENT_BYTES // limits.MIB
        raise too_large(f"An event is over {most} MiB. Split it, or log a reference in place of the content.")
    if limits.may_be_too_deep(encoded) and depth([event.data, event.change]) > limits.NESTING:
        raise too_deep()


def is_guarded(name: str) -> bool:
    """Whether a type is an `approval.*` or a `console.*` one, in any letter case or punctuation."""
    return _GUARDED_PATTERN.match(name) is not None


def check_sendable(event: Event) -> None:
    """Raise a Problem for a type or an id that only the server may write."""
    if event.type not in RUNTIME_TYPES and is_guarded(event.type):
        raise forbidden(
            "reserved_type",
            f"Only the server writes {event.type[:60]!r}. Use the approval and control routes, or another type.",
        )
    if event.id and event.id[0] == "~":
        raise forbidden("reserved_id", "Ids that start with ~ are the server's. Choose another id.")


def as_reported(event: Event) -> Event:
    """The form an event takes in an import or a fork, where it decides and opens nothing."""
    return msgspec.structs.replace(event, type=REPORTED + event.type) if is_guarded(event.type) else event


def approval_id(event: Event) -> str | None:
    """The approval that an event asks for, answers or acts under."""
    if event.type.endswith("approval.requested"):
        return event.id
    named = event.data.get("approval")
    return str(named) if named is not None and type(named) in (str, int) else None


def is_question(data: JsonObject) -> bool:
    """Whether a request, or a decision on one, is about a question and not an action."""
    return "question" in data and not data.get("tool") and data.get("change") is None
