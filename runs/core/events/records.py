"""The stored form of an event, and the hash chain that links one to the next."""

import hashlib
from collections.abc import Callable
from typing import Any

import msgspec

from runs.core.events.event import Event
from runs.core.json.loose import as_dict
from runs.core.json.values import JsonObject
from runs.core.token_counts import has_anthropic_names

VERSION = 1
GENESIS = "0" * 64


class Record(Event, kw_only=True, omit_defaults=True, gc=False):
    v: int
    project: str
    run: str
    seq: int
    recorded_at: str
    by: str
    via: str | None = None  # The format of the file that it was imported from.
    origin: dict[str, Any] | None = None
    first_recorded_at: str | None = None  # In a copy, when the original was recorded.
    policy: dict[str, Any] | None = None
    masked: list[str] | None = None
    mask_lengths: dict[str, int] | None = None
    sent_hash: str | None = None
    prev: str

    @property
    def is_copy(self) -> bool:
        """Whether the record was imported or forked, and so only reports what happened elsewhere."""
        return self.via is not None or self.origin is not None

    @property
    def is_as_sent(self) -> bool:
        """Whether its usage is known to be in a runtime's own words, and not in a reader's."""
        return self.via in (None, "native") or bool(self.origin and self.origin.get("as_sent"))


decode: Callable[[str | bytes], Record] = msgspec.json.Decoder(Record).decode


def hash_of(line: str | bytes) -> str:
    return hashlib.sha256(line.encode() if isinstance(line, str) else line).hexdigest()


def with_hash(line: str) -> str:
    """A stored line plus its `hash`, as the API gives it, without parsing the line."""
    return f'{line[:-1]},"hash":"{hash_of(line)}"}}'


def event_of(record: Event) -> Event:
    return Event(**{name: getattr(record, name) for name in Event.__struct_fields__})


def mark_as_copy(copy: Record, original: Record, digest: str, via: str | None) -> None:
    """Mark a new record as the copy of one whose hash is `digest`. What was masked there stays listed."""
    copy.via, copy.policy = via or original.via, original.policy
    copy.origin = {"run": original.run, "seq": original.seq, "hash": digest, "by": original.by}
    # An imported export loses the original's `via`, which alone says whether cached tokens are in the input yet.
    if original.is_as_sent and not copy.is_as_sent and has_anthropic_names(as_dict(original.data.get("usage"))):
        copy.origin["as_sent"] = True
    copy.first_recorded_at = original.first_recorded_at or original.recorded_at
    if copy.masked:
        copy.masked = list(dict.fromkeys([*(original.masked or ()), *copy.masked]))
        copy.mask_lengths = (original.mask_lengths or {}) | (copy.mask_lengths or {})
    else:
        copy.masked, copy.mask_lengths, copy.sent_hash = original.masked, original.mask_lengths, original.sent_hash


def content_of(event: Event) -> JsonObject:
    """What two events with one id must share to be duplicates."""
    content = {name: getattr(event, name) for name in Event.__struct_fields__}
    if event.type == "approval.requested":
        del content["time"]  # A resumed agent asks the same question at a later time.
    return content


def key_of(event: Event) -> str | None:
    """The id as the unique index holds it: short, printable, and with requests apart from events."""
    if event.id is None:
        return None
    key = f"~{event.type}:{event.id}" if event.type.endswith("approval.requested") else event.id
    return key if len(key) <= 100 and key.isprintable() else "~#" + hash_of(key)
