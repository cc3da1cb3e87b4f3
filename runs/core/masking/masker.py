"""Masks an event's secrets with a keyed hash, which still shows when one changes."""

import hmac
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from runs.core.events.event import Event, is_question
from runs.core.events.records import content_of, event_of
from runs.core.events.types import REPORTED, RUNTIME_TYPES, SERVER_TYPES
from runs.core.json import pointers
from runs.core.json.values import Json, JsonObject, canonical, dumps, same
from runs.core.masking import credentials, exemptions
from runs.core.masking.excerpts import CutEdit, Excerpt, Remade
from runs.core.masking.replace import MASK, MASK_START, MaskedPlaces, SecretReplacer, format_mask
from runs.core.masking.rules import Rules

__all__ = ["MASK", "MASK_START", "MaskSettings", "Masked", "Masker"]

_KNOWN_TYPES = frozenset((*RUNTIME_TYPES, *SERVER_TYPES))
_NO_RULES = Rules()
_CUT_MASK = re.compile(r"\[(?:m|ma|mas|mask|maske|masked|masked:[0-9a-f]{0,24})?…")


MaskSettings = tuple[bytes, tuple[str, ...], tuple[str, ...]]  # All that another process needs to mask alike.


class Masked(NamedTuple):
    event: Event
    pointers: list[str]
    lengths: dict[str, int]  # The length of what each mask hides, by its hash.
    sent_hash: str


class Masker:
    def __init__(self, key: bytes, paths: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self.settings: MaskSettings = (key, tuple(paths), tuple(patterns))
        self._key, self._rules = key, Rules(*self.settings[1:])

    def may_match(self, events: Sequence[Event]) -> bool:
        """A quick look at many events at once. False means that none of them holds a secret."""
        return bool(self._rules) or Remade in map(type, events) or credentials.may_be_in(dumps(events))

    def mask(self, event: Event, *, with_rules: bool = True) -> Masked | None:
        sent, found = event, MaskedPlaces([], {})
        if isinstance(sent, Remade):
            event = event_of(sent)
            event.data, event.change = sent.data | sent.new_data, sent.new_change or sent.change
            found = MaskedPlaces([pointers.child("/data", key) for key in sent.new_data], dict(sent.mask_lengths))
        rules, has_credentials = self._rules if with_rules else _NO_RULES, credentials.may_be_in(dumps(event))
        if not (rules or has_credentials or event is not sent):
            return None
        full, built_in = (SecretReplacer(self.hash_of, each, has_credentials, found) for each in (rules, _NO_RULES))
        masked = msgspec.structs.replace(
            event,
            actor=event.actor and full.text(event.actor, "/actor"),
            step=event.step and full.text(event.step, "/step"),
            correlation_id=event.correlation_id and built_in.text(event.correlation_id, "/correlation_id"),
            parent_id=event.parent_id and built_in.text(event.parent_id, "/parent_id"),
            data=dict(_data(event, full, built_in)),
            change=event.change and full.change(event.change, "/change"),
        )
        if not found.pointers and event is sent:
            return None
        return Masked(masked, found.pointers, found.lengths, self.sent_hash(sent))

    def remake(self, event: Event, excerpts: Mapping[str, Excerpt], change: Json) -> Event:
        """An imported event, as a `Remade` if masking comes before its reader's cuts with another result.

        A tool that is no plain name counts as a cut too: readers take it from a command, or from what a log calls an
        action. In an import, no policy depends on it.
        """
        if isinstance(tool := event.data.get("tool"), str) and not exemptions.TOOL_NAME.fullmatch(tool):
            excerpts = {"tool": Excerpt(tool, str, ""), **excerpts}
        if not excerpts and not isinstance(change, CutEdit):
            return event
        found = MaskedPlaces([], {})
        replacer = SecretReplacer(self.hash_of, self._rules, True, found)
        wholes = {key: replacer.value(each.whole, "", [each.key]) for key, each in excerpts.items()}
        made = {key: excerpts[key].make(whole) for key, whole in wholes.items() if whole != excerpts[key].whole}
        new_data = {key: _CUT_MASK.sub("…", text) for key, text in made.items() if text != excerpts[key]}
        new_change = _whole_text(change, replacer) if isinstance(change, CutEdit) else None
        if not (new_data or new_change):
            return event
        shown = {digest for text in new_data.values() for digest in MASK.findall(text)}
        lengths = {digest: length for digest, length in found.lengths.items() if digest in shown}
        return Remade(**msgspec.structs.asdict(event), new_data=new_data, new_change=new_change, mask_lengths=lengths)

    def sent_hash(self, event: Event) -> str:
        return hmac.new(self._key, b"event:" + canonical(content_of(event)), "sha256").hexdigest()

    def hash_of(self, secret: Json) -> str:
        return hmac.new(self._key, b"value:" + canonical(secret), "sha256").hexdigest()[:24]

    def stands_for(self, stored: Json, given: Json, lengths: Mapping[str, int]) -> bool:
        """Whether `given` is `stored` with its secrets put back. It needs only the key, not today's rules."""
        if isinstance(stored, dict) and isinstance(given, dict):
            return len(stored) == len(given) and self._object_stands_for(stored, given, lengths)
        if isinstance(stored, list) and isinstance(given, list):
            pairs = zip(stored, given, strict=False)
            return len(stored) == len(given) and all(self.stands_for(old, new, lengths) for old, new in pairs)
        if not isinstance(stored, str) or not any(found[1] in lengths for found in MASK.finditer(stored)):
            return same(stored, given)
        return stored == format_mask(self.hash_of(given)) or (
            isinstance(given, str) and self._text_stands_for(stored, given, lengths)
        )

    def _object_stands_for(self, stored: JsonObject, given: JsonObject, lengths: Mapping[str, int]) -> bool:
        unmatched = [key for key in given if key not in stored]
        for key, value in stored.items():
            clear = key if key in given else next((k for k in unmatched if self.stands_for(key, k, lengths)), None)
            if clear is None or not self.stands_for(value, given[clear], lengths):
                return False
            if clear != key:
                unmatched.remove(clear)
        return True

    def _text_stands_for(self, stored: str, given: str, lengths: Mapping[str, int]) -> bool:
        at = 0
        for position, part in enumerate(MASK.split(stored)):
            if position % 2 and part in lengths:
                if self.hash_of(given[at : (at := at + lengths[part])]) != part:
                    return False
            else:
                clear = format_mask(part) if position % 2 else part
                if given[at : (at := at + len(clear))] != clear:
                    return False
        return at == len(given)


def _whole_text(change: CutEdit, replacer: SecretReplacer) -> JsonObject | None:
    """A change that sets the whole text, unless the masked edit turns the masked text into the right one."""
    edit = change["edit"]
    old, new, before, after = (
        replacer.text(text, "") for text in (edit["old"], edit["new"], change.before, change.after)
    )
    if before.find(old) == before.rfind(old) >= 0 and before.replace(old, new) == after:
        return None
    return {"patch": [{"op": "replace", "path": edit["path"], "value": change.after}]}


def _data(event: Event, full: SecretReplacer, built_in: SecretReplacer) -> Iterator[tuple[str, Json]]:
    is_request = event.type.removeprefix(REPORTED) == "approval.requested"
    is_known = event.type.removeprefix(REPORTED) in _KNOWN_TYPES

    def shown_key(key: str, at: str, is_ours: bool) -> str:
        return (built_in if is_ours and exemptions.FIELD_NAME.fullmatch(key) else full).key(key, at)

    def member(key: str, name: str, value: Json) -> tuple[str, Json]:
        shown = shown_key(name, f"/data/{key}", True)
        replacer = built_in if exemptions.is_exempt_within(key, name, value) else full
        return shown, replacer.value(value, pointers.child(f"/data/{key}", shown), [key, name])

    for key, value in event.data.items():
        # Apart from a person's words, what the server writes repeats only what was masked when it came in.
        if event.type in SERVER_TYPES and key not in ("reason", "answer"):
            yield key, value
            continue
        shown = shown_key(key, "/data", is_known)
        at = pointers.child("/data", shown)
        if is_request and key == "change" and isinstance(value, dict):
            yield key, full.change(value, at)
        elif is_request and key == "schema" and is_question(event.data):
            yield key, full.form(value, at)
        elif is_request and key == "depends_on" and isinstance(value, list):
            yield key, [full.pointer(path, at) for path in value]
        elif isinstance(value, dict) and (key == "span" or (is_known and key in ("usage", "budget"))):
            yield key, dict(member(key, name, item) for name, item in value.items())
        elif is_known and exemptions.is_exempt(event, key, value):
            # An approval's id is never masked, so neither is a reference to it.
            yield key, value if key == "approval" else built_in.value(value, at, [key])
        else:
            yield shown, full.value(value, at, [key])
