"""Reads the filters `state_path`, `state_value` and `wrote`, and writes them for a link."""

import re
from typing import NamedTuple
from urllib.parse import quote

from runs.core.derived.model import ROOT
from runs.core.json import pointers, values
from runs.core.json.values import Json, dumps, fingerprint
from runs.core.masking.replace import MASK
from runs.core.problems import Problem
from runs.core.text import clip

NAMES = ("state_path", "state_value", "wrote")
STATE, DERIVED = PARTS = ("state", "derived")

_DIGEST = re.compile("sha256:([0-9a-f]{64})")
# `/derived` is taken, so a state's own key of that name needs `/state` in front, and so on for `/state/derived`.
_SHADOWED = re.compile("(/state)*/derived(/.*)?", re.DOTALL)
_LONGEST_IN_URL = 600


class Place(NamedTuple):
    part: str  # One of PARTS.
    keys: tuple[str, ...]

    @classmethod
    def in_view(cls, pointer: str) -> "Place":
        """From a pointer as the state and blame routes take it."""
        part, *keys = pointers.split(pointer)
        return cls(part, tuple(keys))

    @property
    def inner(self) -> str:
        return pointers.join(self.keys)

    @property
    def pointer(self) -> str:
        """As the filters take it."""
        needs_part = self.part == DERIVED or _SHADOWED.fullmatch(self.inner)
        return f"/{self.part}{self.inner}" if needs_part else self.inner


class Question(NamedTuple):
    path: Place | None
    digest: str | None  # The `fingerprint` of the value at `path`. None for any value.
    wrote: Place | None


def parse(state_path: str, state_value: str, wrote: str) -> Question | None:
    if state_value and not state_path:
        raise Problem("bad_parameter", "state_value needs a state_path that says where, such as /order/status.")
    if not state_path and not wrote:
        return None
    return Question(_place("state_path", state_path), _digest(state_value), _place("wrote", wrote))


def _place(name: str, pointer: str) -> Place | None:
    if not pointer:
        return None
    try:
        keys = tuple(pointers.split(pointer))
    except Problem as problem:
        raise Problem(problem.code, f"{name}: {problem.detail}") from None
    if pointer == ROOT:
        raise Problem(
            "bad_pointer",
            f"{name}: /derived is the whole derived state. Name a value in it, such as /derived/orders/17. "
            "A state's own key of that name is /state/derived.",
        )
    return Place(keys[0], keys[1:]) if _SHADOWED.fullmatch(pointer) else Place(STATE, keys)


def _digest(text: str) -> str | None:
    if not text:
        return None
    if given := _DIGEST.fullmatch(text):
        return given[1]
    value = value_of(text)
    if holds_mask(value):
        raise Problem("bad_parameter", "state_value holds a mask, and masked values cannot be found. Leave it out.")
    return fingerprint(value)


def value_of(text: str) -> Json:
    try:
        values.require_exact(text)
        return values.loads(text)
    except Problem as problem:
        if problem.code == "inexact_json":
            cause = "It may not hold NaN, Infinity, a lone surrogate or a repeated key."
        elif _is_bare_text(text):
            cause = f"Text needs double quotes: state_value={clip(dumps(values.repair(text)).decode())}"
        else:
            cause = problem.detail
        detail = f'state_value must be JSON, such as "refunded", 42, true, null or {{"id": 17}}. {cause}'
        raise Problem("bad_parameter", detail) from None


def _is_bare_text(text: str) -> bool:
    if _DIGEST.fullmatch(text) or text.lstrip().startswith(('"', "{", "[")):
        return False
    try:
        values.parse_unrepaired(text)
    except Problem as problem:
        return problem.code == "bad_json"
    return False


def quoted_if_bare(text: str) -> str:
    """For a form, where people leave out the quotes. It must show how the value was read."""
    return dumps(values.repair(text)).decode() if text and _is_bare_text(text) else text


def is_digest(text: str) -> bool:
    return bool(_DIGEST.fullmatch(text))


def holds_mask(value: Json) -> bool:
    return bool(MASK.search(dumps(value).decode()))


def spelt(value: Json) -> str:
    """A value as `state_value`, short enough for any URL."""
    encoded = dumps(value)
    fits = len(encoded) <= _LONGEST_IN_URL and len(quote(encoded)) <= _LONGEST_IN_URL
    return encoded.decode() if fits else f"sha256:{fingerprint(value)}"
