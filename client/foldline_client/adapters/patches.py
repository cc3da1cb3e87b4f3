"""Puts a replay in the way of a framework's own functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from ..replay.playback import current


def in_replay(owner: Any, **replacements: Callable[..., Any]) -> None:
    """In a replay, call each replacement with the playback, the original and its arguments. Else call the original."""
    for name, replacement in replacements.items():
        patched = _either(getattr(owner, name), replacement)
        setattr(owner, name, staticmethod(patched) if isinstance(vars(owner).get(name), staticmethod) else patched)


def _either(original: Any, replacement: Callable[..., Any]) -> Any:
    @functools.wraps(original)
    def either(*args: Any, **options: Any) -> Any:
        playback = current()
        return replacement(playback, original, *args, **options) if playback else original(*args, **options)

    return either
