"""The difference between two JSON values, as a list that is also a JSON Patch.

Both values are first narrowed to the subtrees that differ. DeepDiff then walks those objects, and
hands lists back to `align`: left to itself it reports every item after an insert as changed.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import msgspec

from runs.core import align, pointers
from runs.core.pointers import MISSING
from runs.core.values import Json, JsonObject, same


class Change(msgspec.Struct, frozen=True, gc=False):
    path: str
    before: Json  # MISSING for an add.
    after: Json  # MISSING for a remove.
    is_last: bool = False  # Added at the end of a list, where it moves no other item.

    @property
    def op(self) -> str:
        return "add" if self.before is MISSING else "remove" if self.after is MISSING else "replace"

    def as_json(self) -> JsonObject:
        sides = {"before": self.before, "after": self.after}
        return {"op": self.op, "path": self.path, **{key: side for key, side in sides.items() if side is not MISSING}}

    @classmethod
    def from_json(cls, change: JsonObject) -> "Change":
        return cls(change["path"], change.get("before", MISSING), change.get("after", MISSING))


# The keys under which the values may differ, as a tree. None means anywhere.
_Scope: TypeAlias = "dict[str, _Scope] | None"
_Found: TypeAlias = tuple[list[str], Json, Json]
_Walker: TypeAlias = Callable[[JsonObject, JsonObject], Iterable[_Found]]


def diff(before: Json, after: Json, path: str = "") -> list[Change]:
    """The deepest values that changed, with `path` in front of each pointer."""
    return list(_compare(before, after, path, None, _walk_with_deepdiff))


def quick_diff(before: Json, after: Json, touched: list[list[str]] | None = None) -> list[Change]:
    """What `diff` gives, for use on every append: it looks only under `touched` and skips DeepDiff's set-up."""
    return list(_compare(before, after, "", None if touched is None else _scope_of(touched), _walk))


def as_patch(changes: Iterable[Change]) -> list[JsonObject]:
    return [
        {"op": change.op, "path": change.path} | ({} if change.after is MISSING else {"value": change.after})
        for change in changes
    ]


def _scope_of(touched: list[list[str]]) -> _Scope:
    if not all(touched):
        return None
    groups: dict[str, list[list[str]]] = {}
    for keys in touched:
        groups.setdefault(keys[0], []).append(keys[1:])
    return {key: _scope_of(rest) for key, rest in groups.items()}


def _compare(before: Json, after: Json, path: str, scope: _Scope, walk: _Walker) -> Iterator[Change]:
    if isinstance(before, dict) and isinstance(after, dict):
        for keys, old, new in walk(*_narrow(before, after, scope)):
            inner = scope
            for key in keys:
                inner = inner and inner[key]
            yield from _compare(old, new, path + pointers.join(keys), inner, walk)
    elif isinstance(before, list) and isinstance(after, list):
        if scope == {"-": None}:
            yield from (Change(f"{path}/{at}", MISSING, after[at], True) for at in range(len(before), len(after)))
        else:
            length = len(before)
            for index, old, new in align.differing(before, after):
                if index == length:
                    yield Change(f"{path}/{index}", old, new, True)
                else:
                    yield from _compare(old, new, f"{path}/{index}", None, walk)
                length += (old is MISSING) - (new is MISSING)
    elif not same(before, after):
        yield Change(path, before, after)


def _narrow(before: JsonObject, after: JsonObject, scope: _Scope) -> tuple[JsonObject, JsonObject]:
    """Both objects without the members that they share."""
    left, right = {}, {}
    for key in before.keys() | after.keys() if scope is None else scope:
        old, new = before.get(key, MISSING), after.get(key, MISSING)
        if old is new or (scope is None and same(old, new)):
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            old, new = _narrow(old, new, scope and scope[key])
        if old is not MISSING:
            left[key] = old
        if new is not MISSING:
            right[key] = new
    return left, right


def _walk(before: JsonObject, after: JsonObject) -> Iterator[_Found]:
    for key in sorted(before.keys() | after.keys()):
        old, new = before.get(key, MISSING), after.get(key, MISSING)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from (([key, *keys], left, right) for keys, left, right in _walk(old, new))
        else:
            yield [key], old, new


class _StopAtLeaves:
    """A DeepDiff operator. It keeps lists for alignment, and long strings from DeepDiff's own text diff."""

    def __init__(self) -> None:
        self.found: list[_Found] = []

    def match(self, level: Any) -> bool:
        return not (isinstance(level.t1, dict) and isinstance(level.t2, dict))

    def give_up_diffing(self, level: Any, diff_instance: Any) -> bool:
        self.found.append((level.path(output_format="list"), level.t1, level.t2))
        return True


def _walk_with_deepdiff(before: JsonObject, after: JsonObject) -> list[_Found]:
    from deepdiff import DeepDiff  # Slow to import, and not needed to start or to append.

    leaves = _StopAtLeaves()
    tree = DeepDiff(
        before,
        after,
        view="tree",
        custom_operators=[leaves],
        ignore_private_variables=False,  # Or a change to "__role" would slip past a reviewer.
        threshold_to_diff_deeper=0,
    )
    found = leaves.found
    found += [(at.path(output_format="list"), MISSING, at.t2) for at in tree.get("dictionary_item_added", ())]
    found += [(at.path(output_format="list"), at.t1, MISSING) for at in tree.get("dictionary_item_removed", ())]
    return sorted(found, key=lambda item: item[0])
