"""What follows from one event alone and is costly to work out. A worker can do that while the fold is busy."""

import msgspec

from runs.core.events.event import Event
from runs.core.fold.arguments import Arguments, arguments_of
from runs.core.json.values import fingerprint
from runs.core.text import text_of


class Traits(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """Each is None unless it was worked out beforehand. Whoever needs it then does that."""

    title: str | None = None
    arguments: Arguments | None = None
    message_key: str | None = None


UNKNOWN = Traits()


def traits_of(event: Event, title: str) -> Traits:
    name = event.type
    is_call = name == "tool.called" or (name == "tool.result" and "span" in event.data)
    is_message = name in ("message", "model.responded")
    return Traits(title, arguments_of(event.data) if is_call else None, message_key(event) if is_message else None)


def message_key(event: Event) -> str:
    """The same for two messages or replies with one role and text."""
    role, content = event.data.get("role") if event.type == "message" else "assistant", event.data.get("content")
    return fingerprint([role, text_of(content) if isinstance(content, list) else content])[:24]
