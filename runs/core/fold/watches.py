"""Which pending requests a change to the state can affect, so that it costs the others nothing."""

from bisect import bisect_left, insort
from collections.abc import Sequence

import msgspec

from runs.core.json import changes, pointers
from runs.core.json.diff import Change
from runs.core.json.values import Json, JsonObject


class Watches(msgspec.Struct):
    by_id: dict[str, list[str]] = {}  # The pointers that each request names, or that its change reads or writes.
    by_pointer: list[tuple[str, str]] = []  # Each of those with its request's id, in order.

    def add(self, id: str, request: JsonObject) -> None:
        named = set(request.get("depends_on") or ())
        if change := request.get("change"):
            named.update(map(pointers.join, changes.touched(change)))
            named.update(each["path"] for each in change.get("patch", ()))
            named.update(each["from"] for each in change.get("patch", ()) if each["op"] == "copy")
        if named:
            self.by_id[id] = sorted(named)
        for pointer in named:
            insort(self.by_pointer, (pointer, id))

    def remove(self, id: str) -> None:
        for pointer in self.by_id.pop(id, ()):
            del self.by_pointer[bisect_left(self.by_pointer, (pointer, id))]

    def affected_by(self, made: Sequence[Change], state: Json) -> set[str]:
        """The requests that watch a pointer at, above or below one of the changes that led to `state`."""
        if not self.by_id:
            return set()
        paths = {_up_to_a_list(change.path, state) for change in made}
        ranges = {(outer, outer + "\0") for path in paths for outer in pointers.ancestors(path)}
        ranges.update((path + "/", path + "0") for path in paths)  # "0" is the character after "/".
        watched = self.by_pointer
        return {
            id
            for low, high in ranges
            for _, id in watched[bisect_left(watched, (low, "")) : bisect_left(watched, (high, ""))]
        }


def _up_to_a_list(path: str, state: Json) -> str:
    """A change in a list counts for the whole list, since it may move the other items."""
    keys = pointers.split(path)
    for depth, key in enumerate(keys):
        if not isinstance(state, dict):
            return pointers.join(keys[:depth])
        state = state.get(key)
    return path
