"""The kinds of value by which runs are found and grouped, and the values that a run's metadata gives."""

from collections.abc import Iterator
from itertools import islice

from runs.core.json.values import Json
from runs.core.problems import Problem
from runs.core.text import clip, label

KINDS = ("tag", "tool", "model", "agent")  # And one for each metadata key. The narrowest is likely to come first.
METADATA = "metadata."

_LONGEST_KEY = 100
_MOST_VALUES = 200
_MOST_ITEMS = 20
_DEEPEST = 4


def is_kind(name: str) -> bool:
    return name in KINDS or (name.startswith(METADATA) and name != METADATA)


def as_stored(kind: str) -> str:
    return clip(kind, len(METADATA) + _LONGEST_KEY)


def checked(parameter: str, name: str, others: tuple[str, ...] = ()) -> str:
    """The kind that a parameter names, unless it is one of `others`."""
    if not (is_kind(name) or name in others):
        kinds = ", ".join(sorted([*KINDS, *others]))
        detail = f"{parameter} must be one of: {kinds}, or {METADATA}KEY, such as {METADATA}prompt_version"
        raise Problem("bad_parameter", f"{detail}, not {name[:60]!r}." if name else f"{detail}.")
    return as_stored(name)


def of_metadata(metadata: Json) -> list[tuple[str, str]]:
    """Each kind and value. Nested keys are joined by dots, and each item of a list is a value of its key."""
    return list(islice(_leaves(METADATA[:-1], metadata, _DEEPEST), _MOST_VALUES)) if isinstance(metadata, dict) else []


def _leaves(kind: str, value: Json, levels: int) -> Iterator[tuple[str, str]]:
    if not isinstance(value, dict):
        for item in value[:_MOST_ITEMS] if isinstance(value, list) else [value]:
            if not isinstance(item, dict | list) and is_kind(kind) and (text := label(item)):
                yield as_stored(kind), text
    elif levels:
        # Plain values first, so that one large object cannot crowd them out.
        for key in sorted(value, key=lambda key: isinstance(value[key], dict | list)):
            yield from _leaves(f"{kind}.{key}", value[key], levels - 1)
