"""State changes: makes a JSON Patch from two states, and applies a recorded change by the server's rules."""

from __future__ import annotations

import bisect
import contextlib
import json
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from .values import Json, same

# The server's limits on a state. A change that would pass one does not apply.
_MAX_NESTING = 128
_MAX_BYTES = 64 << 20

# The size and depth of values, by identity. Each entry holds its value, so that no id is reused.
_Measured = dict[int, tuple[Any, int, int]]
# An index in the old list, and the one in the new list that goes with it.
_Shift = tuple[int, int]


def make_patch(before: Any, after: Any, path: str = "") -> Iterator[Json]:
    if isinstance(before, dict) and isinstance(after, dict):
        yield from _patch_object(before, after, path)
    elif isinstance(before, list) and isinstance(after, list):
        yield from _patch_list(before, after, path)
    elif not same(before, after):
        yield {"op": "replace", "path": path, "value": after}


def _patch_object(before: Json, after: Json, path: str) -> Iterator[Json]:
    for key in {**before, **after}:
        child = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
        if key not in after:
            yield {"op": "remove", "path": child}
        elif key not in before:
            yield {"op": "add", "path": child, "value": after[key]}
        else:
            yield from make_patch(before[key], after[key], child)


def _patch_list(before: list[Any], after: list[Any], path: str) -> Iterator[Json]:
    # Skip the common tail, so that an insert at the head is one operation and not one for each item.
    old, new = len(before), len(after)
    while old and new and same(before[old - 1], after[new - 1]):
        old, new = old - 1, new - 1
    first = 0
    while first < min(old, new) and same(before[first], after[first]):
        first += 1
    before, after = before[first:old], after[first:new]
    patch = list(_patch_items(before, after, path, first, []))
    # An integer with too many digits cannot be written as JSON. The sender reports that.
    with contextlib.suppress(ValueError):
        if before and after and (shifts := _shifts(before, after)):
            shifted = list(_patch_items(before, after, path, first, shifts))
            patch = min(patch, shifted, key=lambda operations: len(json.dumps(operations)))
    yield from patch


def _patch_items(before: list[Any], after: list[Any], path: str, first: int, shifts: list[_Shift]) -> Iterator[Json]:
    """Change items in their places, but for `shifts` and the ends. Both lists start at index `first`."""
    old = new = 0
    for next_old, next_new in [*shifts, (len(before), len(after))]:
        while old < next_old and new < next_new:
            yield from make_patch(before[old], after[new], f"{path}/{first + new}")
            old, new = old + 1, new + 1
        for index in reversed(range(new, new + next_old - old)):
            yield {"op": "remove", "path": f"{path}/{first + index}"}
        for index in range(new, next_new):
            yield {"op": "add", "path": f"{path}/{first + index}", "value": after[index]}
        old, new = next_old, next_new


def _shifts(before: list[Any], after: list[Any]) -> list[_Shift]:
    """Where the lists part and meet again, as items were removed or added. One pass, where `difflib` can be cubic."""
    olds, news = ([json.dumps(item, sort_keys=True) for item in items] for items in (before, after))
    in_old, in_new = _distances(olds), _distances(news)
    shifts, old, new = [], 0, 0
    while old < len(olds) and new < len(news):
        removed, added = in_old(news[new], old), in_new(olds[old], new)
        if removed and (added is None or removed <= added):
            shifts += [(old, new), (old := old + removed, new)]
        elif added:
            shifts += [(old, new), (old, new := new + added)]
        old, new = old + 1, new + 1
    return shifts


def _distances(items: list[str]) -> Callable[[str, int], int | None]:
    """A function that says how far past an index an item next occurs."""
    places = defaultdict(list)
    for index, item in enumerate(items):
        places[item].append(index)

    def distance(item: str, start: int) -> int | None:
        found = places[item]
        following = bisect.bisect_left(found, start)
        return found[following] - start if following < len(found) else None

    return distance


def apply_change(state: Any, change: Json, state_at: Callable[[int], Any]) -> Any:
    """The state after `change`, or `state` if the change is malformed or does not apply. Nothing is mutated."""
    return apply_sized(state, math.inf, change, state_at)[0]


def apply_sized(state: Any, size: float, change: Json, state_at: Callable[[int], Any]) -> tuple[Any, float]:
    """`apply_change` that carries an upper bound of the state's size, so that most changes need not measure it."""
    measured: _Measured = {}
    try:
        [(kind, body)] = change.items()
        grown = size + len(json.dumps(body))
        if kind == "snapshot":
            return body, len(json.dumps(body))
        if kind == "revert_to" and type(body) is int and body >= 0:
            return state_at(body), math.inf
        if kind == "merge" and isinstance(body, dict):
            after = _merge(state, body)
        elif kind == "edit":
            after = _edit(state, body["path"], body["old"], body["new"])
        elif kind == "patch" and isinstance(body, list):
            after = state
            for operation in body:
                after = _apply_operation(after, operation, measured)
                grown = math.inf if operation["op"] == "copy" else grown
        else:
            return state, size
    except (AttributeError, LookupError, TypeError, ValueError):
        return state, size
    if grown > _MAX_BYTES:
        grown = _measure(after, measured)[0]
    return (state, size) if grown > _MAX_BYTES else (after, grown)


def value_at(document: Any, pointer: str) -> Any:
    for token in _tokens(pointer):
        document = document[_slot(document, token)]
    return document


def replaced(document: Any, pointer: str, value: Any) -> Any:
    return _write(document, _tokens(pointer), "replace", value)


def _merge(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    merged = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value)
    return merged


def _edit(state: Any, path: str, old: str, new: str) -> Any:
    text = value_at(state, path)
    if not isinstance(text, str) or old not in text or text.find(old) != text.rfind(old):
        raise ValueError("The text does not occur exactly once.")
    return replaced(state, path, text.replace(old, new))


def _apply_operation(state: Any, operation: Json, measured: _Measured) -> Any:
    op, path = operation["op"], _tokens(operation["path"])
    if op == "test":
        if not same(value_at(state, operation["path"]), operation["value"]):
            raise ValueError("The test failed.")
        return state
    if op == "remove":
        return _write(state, path, op, None)
    if op not in ("add", "replace", "move", "copy"):
        raise ValueError(f"{op!r} is not an operation.")
    value = operation["value"] if op in ("add", "replace") else value_at(state, operation["from"])
    if len(path) + _measure(value, measured)[1] > _MAX_NESTING:
        raise ValueError("The state would be nested too deeply.")
    if op == "move":
        source = _tokens(operation["from"])
        if path == source:
            return state
        if path[: len(source)] == source:
            raise ValueError("A value cannot move into itself.")
        state = _write(state, source, "remove", None)
    return _write(state, path, "replace" if op == "replace" else "add", value)


def _measure(value: Any, measured: _Measured) -> tuple[int, int]:
    """A value's bytes as compact JSON, and its depth. Shared parts are visited once, as `copy` can double a state."""
    if id(value) not in measured:
        if isinstance(value, (dict, list)):
            parts = [_measure(item, measured) for item in (value.values() if isinstance(value, dict) else value)]
            keys = sum(_measure(key, measured)[0] + 1 for key in value) if isinstance(value, dict) else 0
            size = 1 + max(len(parts), 1) + keys + sum(part[0] for part in parts)
            measured[id(value)] = (value, size, 1 + max((part[1] for part in parts), default=0))
        else:
            measured[id(value)] = (value, len(json.dumps(value, ensure_ascii=False).encode(errors="replace")), 0)
    return measured[id(value)][1:]


def _write(node: Any, tokens: list[str], op: str, value: Any) -> Any:
    if not tokens:
        if op == "remove":
            raise ValueError("The whole state cannot be removed.")
        return value
    adding = op == "add" and len(tokens) == 1
    slot = _slot(node, tokens[0], adding)
    copy = node.copy()
    if len(tokens) > 1:
        copy[slot] = _write(node[slot], tokens[1:], op, value)
    elif op == "remove":
        del copy[slot]
    elif adding and isinstance(copy, list):
        copy.insert(slot, value)
    else:
        copy[slot] = value
    return copy


def _slot(node: Any, token: str, adding: bool = False) -> Any:
    if isinstance(node, dict) and (adding or token in node):
        return token
    if isinstance(node, list):
        index = len(node) if token == "-" else int(token)
        if token in ("-", str(index)) and 0 <= index < len(node) + adding:
            return index
    raise KeyError(token)


def _tokens(pointer: str) -> list[str]:
    if not isinstance(pointer, str) or pointer[:1] not in ("", "/") or re.search("~(?![01])", pointer):
        raise ValueError(f"{pointer!r} is not a JSON Pointer.")
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]
