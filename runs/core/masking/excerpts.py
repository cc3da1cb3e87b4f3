"""Text that a reader cuts out of a longer value. A secret that the cut goes through could no longer be recognised.

So a reader marks such text with what it came from, and it is made again from the masked value. The event itself stays
as the reader gave it, so that its id and its duplicates depend neither on the rules nor on the release.
"""

from collections.abc import Callable
from typing import Any, Self

from runs.core.events.event import Event
from runs.core.json.values import Json, JsonObject


class Excerpt(str):
    """`make(whole)`, as a value of an event's `data`. `key` is where a record holds `whole`, for path rules."""

    __slots__ = ("key", "make", "whole")
    whole: Json
    make: Callable[[Json], str]
    key: str

    def __new__(cls, whole: Json, make: Callable[[Json], str], key: str) -> Self:
        excerpt = super().__new__(cls, make(whole))
        excerpt.whole, excerpt.make, excerpt.key = whole, make, key
        return excerpt

    def after(self, prefix: str) -> "Excerpt":
        return Excerpt(self.whole, lambda whole: prefix + self.make(whole), self.key)


class CutEdit(dict[str, Json]):
    """An `edit` change whose `old` and `new` were cut out of the texts `before` and `after`."""

    def __init__(self, edit: JsonObject, before: str, after: str) -> None:
        super().__init__(edit=edit)
        self.before, self.after = before, after


class Remade(Event, kw_only=True, omit_defaults=True, gc=False):
    """An event as it was read, with what to store in place of the parts that were cut through a secret."""

    new_data: dict[str, str]
    new_change: dict[str, Any] | None
    mask_lengths: dict[str, int]


def take_excerpts(raw: Json) -> tuple[Json, dict[str, Excerpt]]:
    """A reader's event with plain text in place of its excerpts, and those by their keys."""
    data = raw.get("data") if isinstance(raw, dict) else None
    if not isinstance(data, dict) or Excerpt not in map(type, data.values()):
        return raw, {}
    found = {key: value for key, value in data.items() if isinstance(value, Excerpt)}
    plain = raw.copy()
    plain["data"] = {**data, **{key: str(excerpt) for key, excerpt in found.items()}}
    return plain, found
