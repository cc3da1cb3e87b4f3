"""Reads type annotations, as far as they are plain. What it does not understand, it takes to allow anything."""

from __future__ import annotations

import collections.abc
import contextlib
import dataclasses
import enum
import inspect
import sys
import types
import typing
from datetime import date, time
from decimal import Decimal
from pathlib import PurePath
from typing import Annotated, Any, Literal, Union, get_args, get_origin
from uuid import UUID

from .values import same

_SEQUENCES = (list, set, frozenset, tuple, collections.abc.Sequence)
_MAPPINGS = (dict, collections.abc.Mapping)
SENT_AS_TEXT = (Decimal, PurePath, UUID, date, time, enum.Enum)


def of_parameters(fn: Any) -> dict[str, Any]:
    """Each parameter's annotation. One that cannot be resolved, as under `TYPE_CHECKING`, is `Any`."""
    inner = inspect.unwrap(getattr(fn, "func", fn))
    module = sys.modules.get(getattr(inner, "__module__", ""))
    names = getattr(inner, "__globals__", None) or getattr(module, "__dict__", {})
    found = {}
    for name, parameter in inspect.signature(fn).parameters.items():
        hint: Any = Any
        if parameter.annotation is not parameter.empty:
            with contextlib.suppress(Exception):
                alone = types.SimpleNamespace(__annotations__={name: parameter.annotation})
                hint = typing.get_type_hints(alone, names)[name]
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            is_list = parameter.kind is parameter.VAR_POSITIONAL
            hint = types.GenericAlias(tuple, (hint, ...)) if is_list else types.GenericAlias(dict, (str, hint))
        found[name] = hint
    return found


def choices(hint: Any) -> list[Any]:
    """The members of a union, or the one type."""
    if get_origin(hint) is Annotated:
        return choices(get_args(hint)[0])
    if get_origin(hint) in (Union, types.UnionType):
        return [choice for member in get_args(hint) for choice in choices(member)]
    return [hint]


def of_part(hint: Any, key: str | int) -> Any:
    """The annotation of an item or a field. `hint` is no union, and may be what `of_parameters` gives."""
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if isinstance(hint, dict):
        return hint.get(key, Any)
    if isinstance(key, int):
        if kind is tuple and ... not in inner:
            return inner[key] if key < len(inner) else Any
        return inner[0] if inner and kind in _SEQUENCES else Any
    if kind in _MAPPINGS:
        return inner[-1] if inner else Any
    if isinstance(fields := getattr(kind, "model_fields", None), dict):  # Pydantic's.
        return next((field.annotation for name, field in fields.items() if key == (field.alias or name)), Any)
    if dataclasses.is_dataclass(kind) or _is_typed_dict(kind):
        with contextlib.suppress(Exception):
            return typing.get_type_hints(kind)[key]
    return Any


def fits(value: Any, hint: Any) -> bool:
    """False only if the value plainly contradicts the annotation."""
    return any(_fits_choice(value, choice) for choice in choices(hint))


def _fits_choice(value: Any, hint: Any) -> bool:
    kind = get_origin(hint) or hint
    if kind is Literal:
        return any(same(value, each) for each in get_args(hint))
    if kind in (int, float):
        is_number = isinstance(value, (int, float)) and not isinstance(value, bool)
        return is_number and (kind is float or value % 1 == 0)
    if kind is Decimal:
        return isinstance(value, Decimal) and value.is_finite()
    if kind in _SEQUENCES:
        if not isinstance(value, (list, tuple, set, frozenset)):
            return kind is collections.abc.Sequence and isinstance(value, kind)
        return all(fits(item, of_part(hint, index)) for index, item in enumerate(value))
    if kind in _MAPPINGS or _is_typed_dict(kind):
        is_mapping = isinstance(value, collections.abc.Mapping)
        return is_mapping and all(fits(item, of_part(hint, str(key))) for key, item in value.items())
    if not isinstance(kind, type):
        return True
    if kind in (str, bool, type(None)) or issubclass(kind, SENT_AS_TEXT):
        return isinstance(value, kind)
    if dataclasses.is_dataclass(kind) or hasattr(kind, "model_validate"):
        if dataclasses.is_dataclass(value):
            names = [field.name for field in dataclasses.fields(value)]
            return all(fits(getattr(value, name), of_part(type(value), name)) for name in names)
        return not isinstance(value, (type(None), str, int, float, list))
    return True


def _is_typed_dict(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, dict) and hasattr(kind, "__total__")
