"""Follows one value across one change: where it stood before, or where it stands after.

An object's member is known by its key. A list's item is not known by its index, which any insert or removal shifts.
A patch that shifts or moves items says where each went. Any other change is read as the diff reads it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from runs.core.json import changes, list_alignment, pointers
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, JsonObject

Keys = list[str]


class Place(NamedTuple):
    keys: Keys
    how: str = ""  # "move" or "copy", if a patch took the value to another key or another list.


class _Slot(NamedTuple):
    keys: Keys  # With `-` as an index.
    in_list: bool
    value: Json  # What stood there.
    following: int = 0  # How many items stood there and after it.


class _Splice(NamedTuple):
    """A value left one slot, arrived in a free one, or both."""

    left: _Slot | None
    arrived: _Slot | None
    copied: Keys | None = None

    @property
    def shifts(self) -> bool:
        return bool((self.left and self.left.following > 1) or (self.arrived and self.arrived.following))


class _Overwrite(NamedTuple):
    keys: Keys
    old: Json
    new: Json


_Step = _Splice | _Overwrite


def follow(before: Json, after: Json, change: JsonObject, keys: Keys, *, backwards: bool) -> Place | None:
    """The value's place on the other side of a change that applied, or None where its list item begins or ends."""
    patch = change.get("patch", ())
    names = {operation["op"] for operation in patch}
    if names.isdisjoint(("move", "copy")) and all(pointers.index_of(key) is None for key in keys):
        return Place(keys)
    steps = [] if names <= {"replace", "test"} else list(_steps(before, patch))
    splices = [step for step in steps if isinstance(step, _Splice)]
    exchanges = any(step.left for step in splices) and any(step.arrived for step in splices)
    tells = exchanges or any(step.shifts or step.copied is not None for step in splices)
    if not tells or _is_past_an_end(after if backwards else before, keys):
        found = _by_diff(before, after, keys, backwards)
        return None if found is None else Place(found)
    place = _by_steps(steps, keys, backwards)
    if place is None and exchanges:  # A patch made from a diff spells a move as a removal and an insert.
        found = _by_diff(before, after, keys, backwards, only_sure=True)
        if found is not None and _by_steps(steps, found, not backwards) is None:
            return Place(found)
    return place


def _is_past_an_end(value: Json, keys: Keys) -> bool:
    for key in keys:
        holder, value = value, pointers.descend(value, [key])
        if value is MISSING:
            return isinstance(holder, list)
    return False


def _by_diff(before: Json, after: Json, keys: Keys, backwards: bool, *, only_sure: bool = False) -> Keys | None:
    found: Keys = []
    for depth, key in enumerate(keys):
        if before is after:
            return found + keys[depth:]
        index, other = pointers.index_of(key), key
        near, far = (after, before) if backwards else (before, after)
        if index is not None and (isinstance(near, list) or isinstance(far, list)):
            old, new = (side if isinstance(side, list) else [] for side in (before, after))
            pairing = list_alignment.Pairing(old, new, only_sure=only_sure)
            if index < len(new if backwards else old):
                if (partner := pairing.partner(index, backwards)) is None:
                    return None
                other = str(partner)
            elif index < len(old if backwards else new) and pairing.partner(index, not backwards) is not None:
                return None  # Nothing is here, and the item that the other side has here only shifted.
        found.append(other)
        before = pointers.descend(before, [other if backwards else key])
        after = pointers.descend(after, [key if backwards else other])
    return found


def _by_steps(steps: list[_Step], keys: Keys, backwards: bool) -> Place | None:
    how = ""
    for step in reversed(steps) if backwards else steps:
        if isinstance(step, _Overwrite):
            if (rest := _under(keys, step.keys)) is not None:
                if (found := _by_diff(step.old, step.new, rest, backwards)) is None:
                    return None
                keys = step.keys + found
            continue
        source, target = (step.arrived, step.left) if backwards else (step.left, step.arrived)
        if source is None or (rest := _under(keys, source.keys)) is None:
            keys = _shifted(_shifted(keys, source, -1), target, 1)
        elif target:
            is_reorder = source.in_list and source.keys[:-1] == target.keys[:-1]
            keys, how = target.keys + rest, how if is_reorder else how or "move"
        elif step.copied is not None:
            keys, how = step.copied + rest, "copy"
        else:
            return None
    return Place(keys, how)


def _under(keys: Keys, outer: Keys) -> Keys | None:
    return keys[len(outer) :] if keys[: len(outer)] == outer else None


def _shifted(keys: Keys, slot: _Slot | None, by: int) -> Keys:
    """`keys`, once an item has been inserted at `slot` or removed from it."""
    if slot and slot.in_list and (rest := _under(keys, slot.keys[:-1])):
        index = pointers.index_of(rest[0])
        if index is not None and index >= int(slot.keys[-1]):
            return [*slot.keys[:-1], str(index + by), *rest[1:]]
    return keys


def _steps(root: Json, patch: list[JsonObject]) -> Iterator[_Step]:
    """Apply a patch again, and say what each operation did."""
    owned: changes.Owned = {}
    for operation in patch:
        name, path, value = operation["op"], operation["path"], operation.get("value")
        source = operation["from"] if name in ("move", "copy") else path
        if name == "test" or (name == "move" and source == path):
            continue
        if name in ("move", "copy"):
            owned.clear()
            value = pointers.resolve(root, source)
        left = arrived = None
        if name in ("move", "remove"):
            left, root = _slot(root, source), changes.write(root, source, "remove", None, owned)
        if name != "remove":
            arrived = _slot(root, path)
            root = changes.write(root, path, "replace" if name == "replace" else "add", value, owned)
        is_free = arrived and name != "replace" and (arrived.in_list or arrived.value is MISSING)
        if is_free and name in ("move", "copy"):
            yield _Splice(left, arrived, pointers.split(source) if name == "copy" else None)
            continue
        if left:
            yield _Splice(left, None) if left.in_list else _Overwrite(left.keys, left.value, MISSING)
        if arrived:
            is_insert = is_free and arrived.in_list
            yield _Splice(None, arrived) if is_insert else _Overwrite(arrived.keys, arrived.value, value)


def _slot(root: Json, path: str) -> _Slot:
    keys = pointers.split(path)
    holder = pointers.descend(root, keys[:-1])
    if not keys or not isinstance(holder, list):
        return _Slot(keys, False, pointers.descend(root, keys))
    index = len(holder) if keys[-1] == "-" else int(keys[-1])
    return _Slot([*keys[:-1], str(index)], True, pointers.descend(holder, [str(index)]), len(holder) - index)
