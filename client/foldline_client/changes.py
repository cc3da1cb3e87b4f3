"""Making a JSON Patch from two states, and folding a recorded change into one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .values import Json, same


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
    # Setting the common tail aside makes an insert at the head one operation, not one an item.
    old, new = len(before), len(after)
    while old and new and same(before[old - 1], after[new - 1]):
        old, new = old - 1, new - 1
    for index in range(min(old, new)):
        yield from make_patch(before[index], after[index], f"{path}/{index}")
    for index in reversed(range(new, old)):
        yield {"op": "remove", "path": f"{path}/{index}"}
    for index in range(old, new):
        yield {"op": "add", "path": f"{path}/{index}", "value": after[index]}


def apply_change(state: Any, change: Json, state_at: Callable[[int], Any]) -> Any:
    """The state after `change`, or as it was where the change does not apply. Nothing is mutated."""
    try:
        if "snapshot" in change:
            return change["snapshot"]
        if "revert_to" in change:
            return state_at(change["revert_to"])
        if "merge" in change:
            return _merge(state, change["merge"])
        if "edit" in change:
            return _edit(state, **change["edit"])
        patched = state
        for operation in change["patch"]:
            patched = _apply_operation(patched, operation)
        return patched
    except (LookupError, TypeError, ValueError):
        return state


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


def _apply_operation(state: Any, operation: Json) -> Any:
    op, path = operation["op"], _tokens(operation["path"])
    if op == "test":
        if not same(value_at(state, operation["path"]), operation["value"]):
            raise ValueError("The test failed.")
        return state
    if op in ("move", "copy"):
        value = value_at(state, operation["from"])
        if op == "move":
            state = _write(state, _tokens(operation["from"]), "remove", None)
        return _write(state, path, "add", value)
    if op not in ("add", "replace", "remove"):
        raise ValueError(f"{op!r} is not an operation.")
    return _write(state, path, op, None if op == "remove" else operation["value"])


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
    if not isinstance(pointer, str) or pointer[:1] not in ("", "/"):
        raise ValueError(f"{pointer!r} is not a JSON Pointer.")
    return [token.replace("~1", "/").replace("~0", "~") for token in pointer.split("/")[1:]]
