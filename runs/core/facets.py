"""The kinds of value by which runs are found and grouped, and a run's tags and metadata as such values."""

from collections.abc import Iterator
from itertools import islice

from runs.core.json.loose import as_dict, as_list, parsed
from runs.core.json.values import Json, JsonObject
from runs.core.problems import Problem
from runs.core.text import clip, label

KINDS = ("tag", "tool", "model", "agent")  # And one for each metadata key. The narrowest is likely to come first.
METADATA = "metadata."

_LONGEST_KEY = 100
_MOST_VALUES = 200
_MOST_ITEMS = 20
_DEEPEST = 4
_MOST_TAGS = 100
# Where OpenInference and Langfuse put them.
_SPAN_TAGS = ("tag.tags", "langfuse.trace.tags")
_SPAN_METADATA = "langfuse.trace.metadata."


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


def of_tags(tags: Json) -> list[tuple[str, str]]:
    return [("tag", text) for tag in as_list(tags)[:_MOST_TAGS] if (text := label(tag))]


def of_root_span(attributes: JsonObject) -> list[tuple[str, str]]:
    """A trace has no `run.started` of its own making, so it states them on its root."""
    flat = {
        key.removeprefix(_SPAN_METADATA): each for key, each in attributes.items() if key.startswith(_SPAN_METADATA)
    }
    tags = [tag for key in _SPAN_TAGS for tag in as_list(parsed(attributes.get(key)))]
    return of_tags(tags) + of_metadata(as_dict(parsed(attributes.get("metadata"))) | flat)


def of_resource(attributes: JsonObject) -> list[tuple[str, str]]:
    """What a trace's sender says of itself, such as `service.version`."""
    return of_metadata({key: each for key, each in attributes.items() if key.startswith(("service.", "deployment."))})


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
