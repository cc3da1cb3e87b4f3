"""Secrets are replaced before a record is stored, by a keyed hash that still shows when one changes."""

import hmac
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

import msgspec

from runs.core import pointers
from runs.core.events import SERVER_TYPES, Event
from runs.core.records import content_of
from runs.core.values import Json, JsonObject, as_text, canonical, dumps, same

MASK_START = "[masked:"
MASK = re.compile(r"\[masked:([0-9a-f]{24})\]")

# Each shape is one token or one key block of bare base64, so that no command fits inside a mask.
# Each starts with a literal, which is searched for first: most events hold none of them.
_SHAPES = {
    "sk-": r"sk-(?=[A-Za-z0-9_-]*[0-9A-Z])[A-Za-z0-9_-]{20,}",
    "k_live_": r"[sr]k_live_[A-Za-z0-9]{16,}",
    "k_test_": r"[sr]k_test_[A-Za-z0-9]{16,}",
    "whsec_": r"whsec_[A-Za-z0-9+/]{24,}={0,2}",
    "AKIA": r"AKIA[A-Z0-9]{16}\b",
    "ASIA": r"ASIA[A-Z0-9]{16}\b",
    "AIza": r"AIza[A-Za-z0-9_-]{35}",
    **{f"gh{kind}_": f"gh{kind}_[A-Za-z0-9]{{30,}}" for kind in "pousr"},
    "github_pat_": r"github_pat_[A-Za-z0-9_]{22,}",
    "glpat-": r"glpat-[A-Za-z0-9_-]{20,}",
    "xox": r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    "hf_": r"hf_[A-Za-z0-9]{30,}",
    "npm_": r"npm_[A-Za-z0-9]{36}",
    "fl_": r"fl_[A-Za-z0-9_-]{43}",
    "eyJ": r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}",
    "Bearer ": r"(?<=Bearer )[A-Za-z0-9._~+/-]{20,}={0,2}",
    "PRIVATE KEY": (
        r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----(?:(?:\r?\n|\\n)[A-Za-z0-9+/=]{1,4096})+(?:\r?\n|\\n)"
        r"-----END [A-Z ]{0,20}PRIVATE KEY-----"
    ),
}
_HINTS = tuple(hint.encode() for hint in _SHAPES)
_TOKENS = "|".join(shape for hint, shape in _SHAPES.items() if hint != "PRIVATE KEY")
# A token starts a word, also just after an escaped newline in JSON that sits inside a string.
_BUILT_IN = re.compile(rf"(?:(?<![A-Za-z0-9_-])|(?<=\\n))(?:{_TOKENS})|{_SHAPES['PRIVATE KEY']}")


class Masked(NamedTuple):
    event: Event
    pointers: list[str]
    lengths: dict[str, int]  # The length of what each mask hides, by its hash.
    sent_hash: str


class Masker:
    """`paths` are pointers with `*` for any key, which match the end of a value's path: `/password`, `/args/*/pin`."""

    def __init__(self, key: bytes, paths: Iterable[str] = (), patterns: Iterable[str] = ()) -> None:
        self._key = key
        self._paths = [pointers.split(path) for path in paths]
        self._patterns = [_BUILT_IN, *map(re.compile, patterns)]
        self._is_custom = bool(self._paths) or len(self._patterns) > 1

    def may_match(self, events: Json) -> bool:
        """A quick look at many events at once. False means that none of them holds a secret."""
        if self._is_custom:
            return True
        encoded = dumps(events)
        return any(hint in encoded for hint in _HINTS)

    def mask(self, event: Event) -> Masked | None:
        if not self.may_match(event):
            return None
        found: list[str] = []
        lengths: dict[str, int] = {}
        hider = _Hider(self, found, lengths)
        data = {
            key: hider.change(value, "/data/change")
            if key == "change" and event.type.endswith("approval.requested") and isinstance(value, dict)
            else hider.value(value, pointers.child("/data", key), [key])
            for key, value in event.data.items()
            if _may_hide(event.type, key)
        }
        data = event.data | data
        change = event.change and hider.change(event.change, "/change")
        if not found:
            return None
        return Masked(msgspec.structs.replace(event, data=data, change=change), found, lengths, self.sent_hash(event))

    def sent_hash(self, event: Event) -> str:
        return hmac.new(self._key, b"event:" + canonical(content_of(event)), "sha256").hexdigest()

    def hash_of(self, secret: Json) -> str:
        return hmac.new(self._key, b"value:" + canonical(secret), "sha256").hexdigest()[:24]

    def hides_path(self, keys: list[str]) -> bool:
        return any(
            0 < len(path) <= len(keys) and all(map(fnmatchcase, keys[-len(path) :], path)) for path in self._paths
        )

    def secrets_in(self, text: str) -> list[tuple[int, int]]:
        """Where the secrets are, with overlapping finds joined and earlier masks left alone."""
        spans: list[tuple[int, int]] = []
        for start, end in sorted(found.span() for pattern in self._patterns for found in pattern.finditer(text)):
            if spans and start < spans[-1][1]:
                spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
            elif end > start:
                spans.append((start, end))
        masks = [found.span() for found in MASK.finditer(text)] if spans and MASK_START in text else []
        return [(start, end) for start, end in spans if not any(low <= start and end <= high for low, high in masks)]

    def stands_for(self, stored: Json, given: Json, lengths: Mapping[str, int]) -> bool:
        """Whether `given` is `stored` with its secrets put back. It needs only the key, not today's rules."""
        if isinstance(stored, dict) and isinstance(given, dict):
            return stored.keys() == given.keys() and all(self.stands_for(stored[k], given[k], lengths) for k in stored)
        if isinstance(stored, list) and isinstance(given, list):
            pairs = zip(stored, given, strict=False)
            return len(stored) == len(given) and all(self.stands_for(old, new, lengths) for old, new in pairs)
        masks = [found for found in MASK.finditer(stored) if found[1] in lengths] if isinstance(stored, str) else []
        if not masks:
            return same(stored, given)
        if stored == _spell(self.hash_of(given)):
            return True
        if not isinstance(given, str):
            return False
        rebuilt = given
        for found in masks:  # Masking the same stretches of `given` must give `stored`.
            start = found.start()
            end = start + lengths[found[1]]
            rebuilt = rebuilt[:start] + _spell(self.hash_of(rebuilt[start:end])) + rebuilt[end:]
        return rebuilt == stored


def _may_hide(type: str, key: str) -> bool:
    """What the rules of approvals read stays as it is. A decision repeats only what its request had masked."""
    if type == "approval.requested":
        return key not in ("tool", "depends_on", "expires_in", "on_behalf_of")
    return key == "reason" if type in SERVER_TYPES and type.startswith("approval.") else key != "approval"


def _spell(digest: str) -> str:
    return f"{MASK_START}{digest}]"


class _Hider:
    """One pass over one event. `at` points into the record; `keys` is the path that admins' rules see."""

    def __init__(self, masker: Masker, found: list[str], lengths: dict[str, int]) -> None:
        self._masker, self._found, self._lengths = masker, found, lengths

    def change(self, change: JsonObject, at: str) -> JsonObject:
        """Values in a change are matched by where they land in the state, and its shape is kept."""
        if isinstance(operations := change.get("patch"), list):
            return {"patch": [self._part(item, f"{at}/patch/{n}", ("value",)) for n, item in enumerate(operations)]}
        if "edit" in change:
            return {"edit": self._part(change["edit"], f"{at}/edit", ("old", "new"))}
        return {kind: self.value(body, pointers.child(at, kind), []) for kind, body in change.items()}

    def _part(self, part: Json, at: str, fields: tuple[str, ...]) -> Json:
        if not isinstance(part, dict) or not isinstance(path := part.get("path"), str):
            return self.value(part, at, [])
        keys = path.split("/")[1:]
        hidden = any(self._masker.hides_path(keys[:end]) for end in range(1, len(keys)))
        return part | {name: self.value(part[name], f"{at}/{name}", keys, hidden) for name in fields if name in part}

    def value(self, value: Json, at: str, keys: list[str], hidden: bool = False) -> Json:
        """Under a named path each scalar is masked on its own, so that later patches still apply."""
        hidden = hidden or self._masker.hides_path(keys)
        if isinstance(value, dict):
            return {k: self.value(item, pointers.child(at, k), [*keys, k], hidden) for k, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, f"{at}/{n}", [*keys, str(n)], hidden) for n, item in enumerate(value)]
        if hidden and value is not None and not (isinstance(value, str) and MASK.fullmatch(value)):
            self._found.append(at)
            return self._hide(value)
        if isinstance(value, str) and (spans := self._masker.secrets_in(value)):
            self._found.append(at)
            starts = [0, *(end for _, end in spans)]
            parts = (
                value[kept:start] + self._hide(value[start:end])
                for kept, (start, end) in zip(starts, spans, strict=False)
            )
            return "".join(parts) + value[starts[-1] :]
        return value

    def _hide(self, secret: Json) -> str:
        digest = self._masker.hash_of(secret)
        self._lengths[digest] = len(as_text(secret))
        return _spell(digest)
