"""The keyword arguments of `run.step`, `run.gate`, `run.ask` and `run.question`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypedDict

from .values import Json


class StepOptions(TypedDict, total=False):
    repeatable: bool
    check: Callable[[str], Any]
    validate: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    retries: int
    timeout: float
    key: str
    renamed_from: str


class RequestOptions(TypedDict, total=False):
    summary: str
    change: Json
    preview: Json
    depends_on: Sequence[str]
    expires_in: float
    on_behalf_of: str


class GateOptions(TypedDict, total=False):
    """A gate's options. A callable `summary`, `change`, `preview` or `key` gets the call's arguments, as a dict."""

    repeatable: bool
    check: Callable[[str], Any]
    validate: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    retries: int
    renamed_from: str
    key: Callable[[Json], str]
    summary: str | Callable[[Json], str]
    change: Json | Callable[[Json], Json]
    preview: Json | Callable[[Json], Json]
    depends_on: Sequence[str]
    expires_in: float
    on_behalf_of: str


class QuestionOptions(TypedDict, total=False):
    name: str
    key: str
    renamed_from: str
    summary: str
    expires_in: float
    on_behalf_of: str


def check_names(options: Any, allowed: type) -> None:
    """Raise on an unknown option, so that a mistyped safety option is not silently ignored."""
    if unknown := sorted(set(options) - set(allowed.__annotations__)):
        raise TypeError(f"Unknown option {unknown[0]!r}. The options are {', '.join(allowed.__annotations__)}.")


def split_gate_options(options: GateOptions, args: Json) -> tuple[Any, Json]:
    """Split a gate's options into one call's step options and its request's details."""
    given: Json = dict(options)
    for name in ("summary", "change", "preview", "key"):
        if callable(given.get(name)):
            given[name] = given[name](args)
    details = {name: given.pop(name) for name in RequestOptions.__annotations__ if name in given}
    return given, details
