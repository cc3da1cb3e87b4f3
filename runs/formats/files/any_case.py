"""Finds a key whatever its letter case, without renaming it: a payload's keys are stored as they were written."""

from typing import Any

from runs.core.json.aliases import normalise_key
from runs.core.json.changes import KINDS
from runs.core.json.values import Json, JsonObject


def names_in(listed: str) -> tuple[str, ...]:
    return tuple(listed.split())


def meanings(**groups: str) -> dict[str, str]:
    """What each word means, by its normalised form. A group lists the words for one meaning."""
    return {normalise_key(word): meaning for meaning, words in groups.items() for word in words.split()}


class AnyCase(dict[str, Any]):
    """A dict whose lookups fall back to a key that differs only in case and separators."""

    def _own(self, key: Any) -> Any:
        if not isinstance(key, str) or super().__contains__(key):
            return key
        wanted = normalise_key(key)
        return next((own for own in self if normalise_key(own) == wanted), key)

    def __getitem__(self, key: str) -> Any:
        return super().__getitem__(self._own(key))

    def __contains__(self, key: object) -> bool:
        return super().__contains__(self._own(key))

    def get(self, key: str, default: Any = None, /) -> Any:
        return super().get(self._own(key), default)

    def pop(self, key: str, /, *default: Any) -> Any:
        return super().pop(self._own(key), *default)

    def copy(self) -> "AnyCase":
        return AnyCase(self)


def keyed_like(record: Json, built: JsonObject) -> JsonObject:
    """Make a dict that was built from `record` match keys in any case if `record` does."""
    return AnyCase(built) if isinstance(record, AnyCase) else built


def any_case(value: Json) -> Json:
    if isinstance(value, dict):
        return AnyCase({key: any_case(item) for key, item in value.items()})
    return [any_case(item) for item in value] if isinstance(value, list) else value


def exact_case(value: Json) -> Json:
    """Undo `any_case`, for a payload that is about to be compared or stored."""
    if isinstance(value, dict):
        return {key: exact_case(item) for key, item in value.items()}
    return [exact_case(item) for item in value] if isinstance(value, list) else value


def with_keys(value: Json, names: tuple[str, ...]) -> Json:
    """Rename an object's keys to `names` where they differ from those only in case."""
    if not isinstance(value, dict):
        return value
    unused = {normalise_key(name): name for name in names if not dict.__contains__(value, name)}
    return {unused.pop(normalise_key(key), key): item for key, item in value.items()}


def normalise_change(event: JsonObject) -> JsonObject:
    """The event with the keys of its change in our case."""
    change = with_keys(event.get("change"), KINDS)
    match change:
        case {"patch": list(operations)}:
            change["patch"] = [with_keys(operation, ("op", "path", "value", "from")) for operation in operations]
        case {"edit": edit}:
            change["edit"] = with_keys(edit, ("path", "old", "new"))
    return event | {"change": change} if "change" in event else event
