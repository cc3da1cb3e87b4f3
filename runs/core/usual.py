"""A short cut past `loads` and `normalise`, for an event that is already spelled the stored way, as most are."""

from typing import Annotated, Any

import msgspec

from runs.core import changes, limits, times
from runs.core.events import RUNTIME_TYPES, Event, check_size
from runs.core.problems import Problem
from runs.core.values import may_hold_long_number

# A request is left to the long way, which also checks that its JSON is exact.
_TYPES = frozenset(RUNTIME_TYPES) - {"approval.requested"}
_NOT_USUAL = (msgspec.DecodeError, UnicodeDecodeError, RecursionError, Problem)

_Label = Annotated[str, msgspec.Meta(min_length=1)]


class _Sent(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    type: str
    id: _Label | None = None
    time: Any = None
    actor: _Label | None = None
    step: _Label | None = None
    correlation_id: _Label | None = None
    parent_id: _Label | None = None
    data: dict[str, Any] = {}
    change: dict[str, Any] | None = None


_decode = msgspec.json.Decoder(_Sent).decode
_decode_items = msgspec.json.Decoder(list[msgspec.Raw]).decode


def event_of(document: bytes) -> Event | None:
    """None for anything else, valid or not."""
    is_long = len(document) > limits.DIGITS
    if is_long and may_hold_long_number(document):
        return None
    try:
        sent = _decode(document)
        if sent.type not in _TYPES or (sent.id and sent.id[0] == "~"):
            return None
        if sent.change is not None:
            changes.check(sent.change)
        event = Event(
            id=sent.id,
            type=sent.type,
            time=None if sent.time is None else times.normalise(sent.time),
            actor=sent.actor,
            step=sent.step,
            correlation_id=sent.correlation_id,
            parent_id=sent.parent_id,
            data=sent.data,
            change=sent.change,
        )
        if is_long or limits.may_be_too_deep(document):
            check_size(event)
    except _NOT_USUAL:
        return None
    return event


def events_of(array: bytes) -> list[Event] | None:
    """None unless it is an array of nothing but such events."""
    try:
        items = _decode_items(array)
    except _NOT_USUAL:
        return None
    found = [event for item in items if (event := event_of(bytes(item)))]
    return found if len(found) == len(items) else None
