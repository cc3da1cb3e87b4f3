"""The exception of a model or tool call, as it is stored beside its text and as a replay raises it again."""

from __future__ import annotations

import contextlib
import sys
from functools import partial
from typing import Any

from ..errors import StepFailed
from ..values import Json, describe, present


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def loaded_class(name: str) -> Any:
    """None unless the program has loaded it: a log must never cause an import."""
    module, _, path = name.partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found if isinstance(found, type) else None


def stored(error: BaseException, text: str | None = None) -> Json:
    """Only numbers, and texts that the message holds anyway: an error may carry a request, with its headers."""
    message = str(error)

    def is_told(value: Any) -> bool:
        return value is None or type(value) in (int, bool) or (type(value) is str and value in message)

    fields = {key: value for key, value in vars(error).items() if is_told(value) and not key.startswith("_")}
    values = list(error.args) if error.args != (message,) and all(map(is_told, error.args)) else None
    own = None if text in (None, describe(error)) else message
    return present(type=name_of(type(error)), values=values, fields=fields or None, message=own)


def rebuilt(outcome: Json) -> Exception:
    text, raised = str(outcome.get("error")), outcome.get("raised") or {}
    name, _, message = text.partition(": ")
    message = raised.get("message", message)
    kind = loaded_class(raised.get("type") or f"builtins:{name}")
    if kind and issubclass(kind, Exception):
        values = raised.get("values", [message])
        for make in (partial(kind, *values), partial(kind.__new__, kind, message)):
            with contextlib.suppress(Exception):  # Its constructor may want more, such as an HTTP response.
                error: Exception = make()
                vars(error).update(raised.get("fields", {}))
                if str(error) == message:
                    return error
    return StepFailed(text)
