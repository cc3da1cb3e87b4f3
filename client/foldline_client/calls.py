"""Tool calls: converts a Python call's arguments to JSON for review, and a reviewer's edits back."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import inspect
from collections.abc import Callable
from datetime import date, time
from typing import Any

from . import hints
from .decimals import decimal_args
from .errors import NotApproved
from .values import Json, present, same, to_json

KEY_PARAMETER = "idempotency_key"


def refused_call(tool: str, args: Any, approval: str, why: str) -> list[tuple[str, Json]]:
    """The pair of events that shows a call as rejected."""
    return [
        ("tool.called", present(tool=tool, args=args, approval=approval, rejected=True)),
        ("tool.result", {"ok": False, "rejected": True, "error": why}),
    ]


def tool_name(fn: Callable[..., Any]) -> str:
    return getattr(fn, "__name__", None) or getattr(getattr(fn, "func", None), "__name__", type(fn).__name__)


def takes_key(fn: Callable[..., Any]) -> bool:
    try:
        return KEY_PARAMETER in inspect.signature(fn).parameters
    except (TypeError, ValueError):
        return False


class Call:
    """One call of a function, with every argument under its name."""

    def __init__(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: Json) -> None:
        self._fn = fn
        self._signature = inspect.signature(fn)
        given = self._signature.bind_partial(*args, **kwargs).arguments
        self._needs_key = KEY_PARAMETER in self._signature.parameters and KEY_PARAMETER not in given
        bound = self._signature.bind(*args, **kwargs, **({KEY_PARAMETER: ""} if self._needs_key else {}))
        bound.apply_defaults()
        self._values = bound.arguments
        self._shown = [name for name in self._values if name not in self._hidden()]
        shown = {name: self._values[name] for name in self._shown}
        self.args: Json = to_json(shown)
        self.decimal_args = decimal_args(shown)

    def prepare(self, approved: Any, key: str) -> Callable[[], Any]:
        """Bind the approved arguments. One that nobody edited stays the caller's own object."""
        if not isinstance(approved, dict) or approved.keys() != self.args.keys():
            raise self._mismatch_error(f"it takes exactly {', '.join(self._shown) or 'no arguments'}")
        values = {}
        for name in self._shown:
            try:
                values[name] = _edited(self._values[name], approved[name])
            except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
                raise self._mismatch_error(_misfit(name, self._values[name], error)) from None
            if values[name] is not self._values[name]:
                values[name] = self._as_annotated(name, values[name])
        values = {**self._values, **values, **({KEY_PARAMETER: key} if self._needs_key else {})}
        bound = inspect.BoundArguments(self._signature, values)
        return lambda: self._fn(*bound.args, **bound.kwargs)

    def _as_annotated(self, name: str, edited: Any) -> Any:
        """Hold an edit to the parameter's annotation, unless the caller's own value contradicts that."""
        hint, original = hints.of_parameters(self._fn)[name], self._values[name]
        if hints.fits(edited, hint) or not (original is None or hints.fits(original, hint)):
            return edited
        if edited is None and self._signature.parameters[name].default is None:
            return None
        for kind in hints.choices(hint):  # An argument that was None has no type of its own to keep.
            with contextlib.suppress(ArithmeticError, AttributeError, TypeError, ValueError):
                if issubclass(kind, hints.SENT_AS_TEXT) and hints.fits(read := _read_as(kind, edited), hint):
                    return read
        raise self._mismatch_error(f"`{name}` is not of the type that its annotation names")

    def _hidden(self) -> set[str]:
        receiver = set(list(self._values)[:1]) & {"self", "cls"}
        return receiver | ({KEY_PARAMETER} if self._needs_key else set())

    def _mismatch_error(self, why: str) -> NotApproved:
        return NotApproved(f"{tool_name(self._fn)} was not run: the edited arguments do not fit ({why}).", "mismatch")


def _misfit(name: str, original: Any, error: Exception) -> str:
    """Why an edited argument is unusable. Errors' own messages quote values, cut short, which no mask would find."""
    why = f"`{name}` cannot be read as the {type(original).__name__} that it was"
    return f"{why}: {faults}" if (faults := faults_in(error)) else why


def faults_in(error: Exception) -> str:
    """The fields that Pydantic's error names, each with its kind of fault and without its value."""
    if type(error).__name__ == "ValidationError" and callable(errors := getattr(error, "errors", None)):
        return ", ".join(f"{'.'.join(map(str, each['loc']))} ({each['type']})" for each in errors()[:10])
    return ""


def _edited(original: Any, approved: Any) -> Any:
    """The approved value in the original's type: a `Decimal` that a reviewer changed is still one."""
    if same(to_json(original), approved):
        return original
    kind = type(original)
    if isinstance(original, enum.Enum):
        return kind(approved)
    if original is None or approved is None or isinstance(original, (str, int, float)):
        return approved
    if isinstance(original, hints.SENT_AS_TEXT):
        return _read_as(kind, approved)
    if hasattr(kind, "model_validate"):
        return kind.model_validate(approved)
    if dataclasses.is_dataclass(original):
        return kind(**{name: _edited(getattr(original, name), value) for name, value in approved.items()})
    if isinstance(original, dict):
        keys = {str(to_json(key)): key for key in original}
        return {keys.get(key, key): _edited(original.get(keys.get(key)), value) for key, value in approved.items()}
    if kind in (list, tuple, set, frozenset) and isinstance(approved, list):
        return kind(_edited_item(list(original), index, value) for index, value in enumerate(approved))
    raise TypeError(f"a {kind.__name__} cannot be rebuilt from {approved!r}")


def _read_as(kind: Any, approved: Any) -> Any:
    if issubclass(kind, enum.Enum):
        return kind(approved)
    if approved is None:
        return None
    return kind.fromisoformat(approved) if issubclass(kind, (date, time)) else kind(str(approved))


def _edited_item(originals: list[Any], index: int, approved: Any) -> Any:
    """Convert one list item. Items may move or be added, so a changed one takes its nearest original's type."""
    for original in originals[index : index + 1] + originals:
        if same(to_json(original), approved):
            return original
    return _edited(originals[min(index, len(originals) - 1)] if originals else None, approved)
