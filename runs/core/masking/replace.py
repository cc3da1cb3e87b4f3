"""Puts masks in place of the secrets in a value or a change."""

import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import NamedTuple

from runs.core.json import pointers
from runs.core.json.values import Json, JsonObject, as_text, dumps
from runs.core.masking import credentials, exemptions
from runs.core.masking.credentials import TextRange
from runs.core.masking.rules import Rules

MASK_START = "[masked:"
MASK = re.compile(r"\[masked:([0-9a-f]{24})\]")

_INDEX = re.compile("[0-9]{1,6}")
_SHAPE = frozenset(
    (
        *("type", "format", "pattern", "required", "multipleOf", "uniqueItems", "additionalProperties"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
        *("minLength", "maxLength", "minItems", "maxItems"),
    )
)


def format_mask(digest: str) -> str:
    return f"{MASK_START}{digest}]"


class MaskedPlaces(NamedTuple):
    pointers: list[str]
    lengths: dict[str, int]


class SecretReplacer:
    """One pass over one event. `at` points into the record; `keys` is the path that admins' rules see."""

    def __init__(
        self, hash_of: Callable[[Json], str], rules: Rules, has_credentials: bool, found: MaskedPlaces
    ) -> None:
        self._hash_of, self._rules, self._has_credentials, self._found = hash_of, rules, has_credentials, found

    def change(self, change: JsonObject, at: str) -> JsonObject:
        """Mask a change. Rules match its values by their path in the state, and the change still applies afterwards."""
        if isinstance(operations := change.get("patch"), list):
            return {"patch": [self._operation(item, f"{at}/patch/{n}") for n, item in enumerate(operations)]}
        if "edit" not in change:
            return {kind: self.value(body, pointers.child(at, kind), []) for kind, body in change.items()}
        if isinstance(edit := change["edit"], dict) and self._is_hidden(_keys_of(edit.get("path"))):
            # The state holds only a mask there, with no text to edit. A new mask still shows that it changed.
            replacement = {"op": "replace", "path": edit["path"], "value": dumps(edit).decode()}
            return {"patch": [self._operation(replacement, f"{at}/patch/0")]}
        return {"edit": self._operation(edit, f"{at}/edit")}

    def _operation(self, operation: Json, at: str) -> Json:
        if not isinstance(operation, dict):
            return self.value(operation, at, [])
        keys = _keys_of(operation.get("path"))
        masked = {}
        for name, value in operation.items():
            shown = name if name in ("op", "path", "from", "value", "old", "new") else self.key(name, at)
            if name in ("path", "from"):
                masked[name] = self.pointer(value, f"{at}/{name}")
            elif name == "op":
                masked[name] = value
            else:
                masked[shown] = self.value(value, pointers.child(at, shown), keys, self._is_hidden(keys))
        return masked

    def form(self, schema: Json, at: str, hidden: bool = False) -> Json:
        """Mask a question's schema. A path that names a field hides the values offered for it, and keeps its shape."""
        if isinstance(schema, list):
            return [self.form(item, f"{at}/{n}", hidden) for n, item in enumerate(schema)]
        if not isinstance(schema, dict):
            return self.value(schema, at, [], hidden)
        masked = {}
        for key, item in schema.items():
            inner = pointers.child(at, shown := self.key(key, at))
            if key == "properties" and isinstance(item, dict):
                masked[shown] = dict(self._field(name, field, inner) for name, field in item.items())
            elif key in ("items", "oneOf", "anyOf"):
                masked[shown] = self.form(item, inner, hidden)
            elif key in _SHAPE:
                masked[shown] = self.value(item, inner, [])
            else:
                is_label = key in ("title", "description") and "const" not in schema
                masked[shown] = self.value(item, inner, [key], hidden and not is_label)
        return masked

    def _field(self, name: str, schema: Json, at: str) -> tuple[str, Json]:
        shown = self.key(name, at)
        return shown, self.form(schema, pointers.child(at, shown), self._rules.hides(["answer", name]))

    def _is_hidden(self, keys: list[str]) -> bool:
        return any(self._rules.hides(keys[:end]) for end in range(1, len(keys) + 1))

    def pointer(self, path: Json, at: str) -> Json:
        """Mask a pointer key by key, as the keys that it leads through were masked."""
        keys = _keys_of(path)
        if not keys:
            return self.value(path, at, [])
        shown = [self.key(key, at) for key in keys]
        return path if shown == keys else pointers.join(shown)

    def key(self, key: str, at: str) -> str:
        return key if _INDEX.fullmatch(key) else self.text(key, at)

    def value(self, value: Json, at: str, keys: list[str], hidden: bool = False) -> Json:
        """Mask a value. Under a named path each scalar is masked on its own, so that later patches still apply."""
        hidden = hidden or self._rules.hides(keys)
        if isinstance(value, dict):
            if "op" in value and "value" in value and self._is_hidden(_keys_of(value.get("path"))):
                # A patch that is only kept, as a subgraph's is, names the value's place in its `path`.
                value = {**value, "value": self.value(value["value"], f"{at}/value", [], hidden=True)}
            named = ((self.key(key, at), key, item) for key, item in value.items())
            return {
                shown: self.value(item, pointers.child(at, shown), [*keys, key], hidden) for shown, key, item in named
            }
        if isinstance(value, list):
            return [self.value(item, f"{at}/{n}", [*keys, str(n)], hidden) for n, item in enumerate(value)]
        if self._rules and exemptions.is_priced_by(at, value):
            return value
        if hidden and value is not None and not (isinstance(value, str) and MASK.fullmatch(value)):
            self._found.pointers.append(at)
            return self._hide(value)
        if isinstance(value, str):
            return self.text(value, at)
        # A card number may well be sent as a number.
        if keys and type(value) is int and any(end > start for start, end in self._rules.find(str(value))):
            return self.value(value, at, keys, hidden=True)
        return value

    def text(self, text: str, at: str) -> str:
        ranges = [*self._rules.find(text), *(credentials.find(text) if self._has_credentials else ())]
        if not ranges:
            return text
        parts, kept = [], 0
        for start, end in _outside_masks(_joined(ranges), text):
            parts += [text[kept:start], self._hide(text[start:end])]
            kept = end
        if parts:
            self._found.pointers.append(at)
        return "".join(parts) + text[kept:]

    def _hide(self, secret: Json) -> str:
        digest = self._hash_of(secret)
        self._found.lengths[digest] = len(as_text(secret))
        return format_mask(digest)


def _keys_of(path: Json) -> list[str]:
    """A pointer's keys, or none for a malformed one: a change with a bad pointer is still logged."""
    is_pointer = isinstance(path, str) and path.startswith("/")
    return [key.replace("~1", "/").replace("~0", "~") for key in path.split("/")[1:]] if is_pointer else []


def _joined(ranges: list[TextRange]) -> list[TextRange]:
    joined: list[TextRange] = []
    for start, end in sorted(ranges):
        if joined and start < joined[-1][1]:
            joined[-1] = (joined[-1][0], max(end, joined[-1][1]))
        elif end > start:
            joined.append((start, end))
    return joined


def _outside_masks(ranges: list[TextRange], text: str) -> Iterator[TextRange]:
    """The parts of these ranges that are not masks already. Copies and decisions are masked a second time."""
    masks = chain((found.span() for found in MASK.finditer(text)), [(len(text), len(text) + 1)])
    low, high = next(masks)
    for start, end in ranges:
        while start < end:
            while high <= start:
                low, high = next(masks)
            if start < low:
                yield start, min(end, low)
            start = high
