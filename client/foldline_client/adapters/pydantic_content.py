"""Pydantic AI's prompts and results as JSON, with each file described in place of its bytes."""

from __future__ import annotations

import dataclasses
import hashlib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_ai import BinaryContent

from ..values import MAX_DEPTH, TOO_DEEP, Json, present


def described(value: Any, _within: tuple[int, ...] = ()) -> Any:
    """A file's bytes could not be masked, and may be more than an event holds. Its hash says which file it was."""
    if isinstance(value, BinaryContent):
        return _file(value.data, media_type=value.media_type, identifier=value.identifier)
    if isinstance(value, (bytes, bytearray)):
        return _file(bytes(value))
    if id(value) in _within or len(_within) >= MAX_DEPTH:
        return TOO_DEEP
    within = (*_within, id(value))
    if isinstance(value, (list, tuple)):
        return [described(item, within) for item in value]
    if isinstance(value, BaseModel):
        try:
            return described(value.model_dump(), within)
        except Exception:  # Someone else's serializer must not break the agent.
            return value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return {key: described(item, within) for key, item in value.items()} if isinstance(value, Mapping) else value


def _file(data: bytes, **details: Any) -> Json:
    return present(kind="binary", **details, bytes=len(data), sha256=hashlib.sha256(data).hexdigest())
