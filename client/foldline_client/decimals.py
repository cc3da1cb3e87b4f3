"""Finds the `Decimal`s among a call's arguments. They are sent as text, and a policy must be told which text."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from . import hints
from .values import to_json


def decimal_args(args: Any, hint: Any = Any, parsed: Any = None) -> list[str] | None:
    """The pointers into `to_json(args)` that hold a decimal's text, or None if there is none.

    A model's text is a decimal if the tool's annotation, `hint`, says so, or if the framework `parsed` it as one.
    """
    found: list[str] = []
    with contextlib.suppress(Exception):  # Someone else's model_dump must not break the agent.
        found.extend(_pointers(to_json(args), args if parsed is None else parsed, hint, ""))
    return [pointer for pointer in found if pointer] or None


def below(pointers: list[str] | None, prefix: str) -> list[str] | None:
    """Those that point into one part, from there."""
    return [each.removeprefix(prefix) for each in pointers or () if each.startswith(f"{prefix}/")] or None


def _pointers(sent: Any, value: Any, hint: Any, pointer: str) -> Iterator[str]:
    only, *others = [choice for choice in hints.choices(hint) if choice is not type(None)] or [Any]
    if isinstance(sent, str):
        is_declared = Decimal in (only, *others) and all(each in (Decimal, int, float) for each in (only, *others))
        if is_declared or (isinstance(value, Decimal) and _is_text_of(value, sent)):
            yield pointer
    elif isinstance(sent, (dict, list)):
        parts = _parts(value)
        for key, item in sent.items() if isinstance(sent, dict) else enumerate(sent):
            inner, escaped = Any if others else hints.of_part(only, key), str(key).replace("~", "~0").replace("/", "~1")
            yield from _pointers(item, parts.get(key), inner, f"{pointer}/{escaped}")


def _is_text_of(number: Decimal, text: str) -> bool:
    try:
        return Decimal(text) == number
    except ArithmeticError:
        return False


def _parts(value: Any) -> dict[Any, Any]:
    """A value's items or fields, under the keys that `to_json` gives them."""
    if isinstance(value, Mapping):
        return {str(to_json(key)): item for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if isinstance(value, (set, frozenset)):
        return dict(enumerate(sorted(value, key=lambda item: repr(to_json(item)))))
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return _parts(value.model_dump()) if hasattr(value, "model_dump") else {}
