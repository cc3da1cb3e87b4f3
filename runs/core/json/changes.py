"""Checks and applies the five kinds of change to a state.

A state is never modified. Applying a change copies the containers along the changed path and
shares the rest, so that earlier states stay valid and a small change to a large state is cheap.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from runs.core import limits
from runs.core.json import pointers
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, JsonObject, depth, dumps, same
from runs.core.problems import Problem

KINDS = ("snapshot", "patch", "merge", "edit", "revert_to")
_OPERANDS = {"add": "value", "replace": "value", "test": "value", "move": "from", "copy": "from", "remove": "path"}


class DoesNotApply(Exception):
    """The change is well formed, but not for this state."""


class State(NamedTuple):
    value: Json
    size: int  # Never less than the length of its JSON; measured exactly only near the limit.

    @classmethod
    def of(cls, value: Json) -> "State":
        return cls(value, len(dumps(value)))


EMPTY = State({}, 2)
# The copies that one change or replay has made, by identity. Nothing else shares them, so it writes to them in place.
Owned = dict[int, Json]


def check(change: Json) -> None:
    """Raise a Problem for a change that has none of the five shapes."""
    if not isinstance(change, dict) or len(change) != 1 or next(iter(change)) not in KINDS:
        raise _malformed(f"A change is an object with exactly one of these keys: {', '.join(KINDS)}.")
    [(kind, body)] = change.items()
    if kind == "patch":
        if not isinstance(body, list):
            raise _malformed('"patch" must be a list of RFC 6902 operations.')
        for number, operation in enumerate(body, 1):
            _check_operation(number, operation)
    elif kind == "merge" and not isinstance(body, dict):
        raise _malformed('"merge" must be an object. Use "snapshot" to replace the whole state.')
    elif kind == "edit":
        if not isinstance(body, dict) or not all(isinstance(body.get(key), str) for key in ("path", "old", "new")):
            raise _malformed('"edit" needs the strings "path", "old" and "new".')
        pointers.split(body["path"])
    elif kind == "revert_to" and (type(body) is not int or body < 0):
        raise _malformed('"revert_to" must be an earlier seq, or 0 for the empty state.')


def _check_operation(number: int, operation: Json) -> None:
    name = operation.get("op") if isinstance(operation, dict) else None
    if not isinstance(name, str) or name not in _OPERANDS:
        raise _malformed(f'Operation {number} of the patch needs an "op": one of {", ".join(_OPERANDS)}.')
    for key in ("path", _OPERANDS[name]):
        if key not in operation:
            raise _malformed(f'Operation {number} of the patch ({name}) needs a "{key}".')
        if key != "value":
            pointers.split(operation[key])


def _malformed(detail: str) -> Problem:
    return Problem("bad_change", detail)


def apply(state: State, change: JsonObject, earlier: Callable[[int], State]) -> State:
    """The state after a checked change. `earlier` gives the state that `revert_to` names."""
    [(kind, body)] = change.items()
    if kind == "snapshot":
        return State.of(body)
    if kind == "revert_to":
        return earlier(body)
    size = state.size + len(dumps(body))
    if kind == "patch":
        return _patch(State(state.value, size), body)
    value = (_merge if kind == "merge" else _edit)(state.value, body, {})
    return _within_limit(State(value, size), {})


def replay(state: State, applied: Iterable[tuple[JsonObject, int]], earlier: Callable[[int], State]) -> State:
    """The state after changes that have applied to it before, each given with a size no less than that of its JSON.

    No state in between is kept, so a container is copied only the first time that a change writes to it.
    """
    root, size = state
    owned: Owned = {}
    for change, length in applied:
        size += length
        [(kind, body)] = change.items()
        if kind == "merge":
            root = _merge(root, body, owned)
        elif kind == "edit":
            root = _edit(root, body, owned)
        elif kind == "patch":
            for operation in body:
                root, copied = _replay_operation(root, operation, owned)
                size += copied
        else:
            root, size = apply(State(root, size), change, earlier)
    return State(root, size)


def _replay_operation(root: Json, operation: JsonObject, owned: Owned) -> tuple[Json, int]:
    """The new root, and the size of what was copied."""
    name, path = operation["op"], operation["path"]
    if name in ("add", "replace", "remove"):
        return write(root, path, name, operation.get("value"), owned), 0
    if name == "test" or (name == "move" and path == operation["from"]):
        return root, 0
    value = _read(root, operation["from"])
    if name == "move":
        return write(write(root, operation["from"], "remove", None, owned), path, "add", value, owned), 0
    measured: _Measured = {}
    size = _measure(value, measured)[0]
    for shared in measured:  # What stands in two places must stay as it is.
        owned.pop(shared, None)
    return write(root, path, "add", value, owned), size


def touched(change: JsonObject) -> list[list[str]]:
    """The keys under which a change can write, whatever the state."""
    [(kind, body)] = change.items()
    if kind == "patch":
        written = [operation["path"] for operation in body if operation["op"] != "test"]
        written += [operation["from"] for operation in body if operation["op"] == "move"]
        return [pointers.split(pointer) for pointer in written]
    if kind == "merge":
        return leaves(body)
    return [pointers.split(body["path"])] if kind == "edit" else [[]]


def leaves(value: Json) -> list[list[str]]:
    """The keys down to each value that is not an object with members."""
    if not isinstance(value, dict) or not value:
        return [[]]
    return [[key, *rest] for key, item in value.items() for rest in leaves(item)]


def _merge(target: Json, patch: JsonObject, owned: Owned) -> Json:
    merged = target if isinstance(target, dict) else {}
    if id(merged) not in owned:
        merged = merged.copy()
        owned[id(merged)] = merged
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merge(merged.get(key), value, owned) if isinstance(value, dict) else value
    return merged


def _edit(root: Json, edit: JsonObject, owned: Owned) -> Json:
    path, old = edit["path"], edit["old"]
    text = _read(root, path)
    if not isinstance(text, str):
        raise DoesNotApply(f"{_name(path)} is not a string")
    start = text.find(old)
    if start < 0:
        raise DoesNotApply(f"the old text does not occur in {_name(path)}")
    if text.find(old, start + 1) >= 0:
        raise DoesNotApply(f"the old text occurs more than once in {_name(path)}")
    return write(root, path, "replace", text[:start] + edit["new"] + text[start + len(old) :], owned)


# The size and depth of containers by identity. Each entry holds its container, so no id is reused.
_Measured = dict[int, tuple[Json, int, int]]


def _patch(state: State, operations: list[JsonObject]) -> State:
    root, size = state
    measured: _Measured = {}
    owned: Owned = {}
    for operation in operations:
        name, path = operation["op"], operation["path"]
        if name == "test":
            if not same(_read(root, path), operation["value"]):
                raise DoesNotApply(f"the test of {_name(path)} failed")
        elif name == "remove":
            root = write(root, path, "remove", None, owned)
        elif name in ("add", "replace"):
            _check_nesting(path, depth(operation["value"]))
            root = write(root, path, name, operation["value"], owned)
        else:
            owned.clear()  # What is measured, or stands in two places, must stay as it is.
            source = operation["from"]
            value = _read(root, source)
            value_size, value_depth = _measure(value, measured)
            _check_nesting(path, value_depth)
            if name == "copy":
                root, size = write(root, path, "add", value, owned), size + value_size
            elif path != source:
                if pointers.within(path, source):
                    raise DoesNotApply(f"{_name(source)} cannot move into itself")
                root = write(write(root, source, "remove", None, owned), path, "add", value, owned)
    return _within_limit(State(root, size), measured)


def _check_nesting(path: str, value_depth: int) -> None:
    if path.count("/") + value_depth > limits.NESTING:
        raise DoesNotApply(f"the state would be nested over {limits.NESTING} levels deep")


def _within_limit(state: State, measured: _Measured) -> State:
    if state.size <= limits.STATE_BYTES:
        return state
    size = _measure(state.value, measured)[0]
    if size > limits.STATE_BYTES:
        raise DoesNotApply(f"the state would be over its limit of {limits.STATE_BYTES // limits.MIB} MiB")
    return State(state.value, size)


def _measure(value: Json, measured: _Measured) -> tuple[int, int]:
    """A value's size as JSON and its depth. Shared parts are visited once, so repeated copying cannot make it slow."""
    if not isinstance(value, dict | list | str):
        return len(dumps(value)), 0
    if id(value) not in measured:
        if isinstance(value, str):
            size, levels = len(dumps(value)), 0
        else:
            parts = [_measure(item, measured) for item in (value.values() if isinstance(value, dict) else value)]
            size = 1 + max(len(parts), 1) + sum(part[0] for part in parts)
            size += sum(len(dumps(key)) + 1 for key in value) if isinstance(value, dict) else 0
            levels = 1 + max((part[1] for part in parts), default=0)
        measured[id(value)] = (value, size, levels)
    return measured[id(value)][1:]


def _read(root: Json, path: str) -> Json:
    value = pointers.resolve(root, path)
    if value is MISSING:
        raise DoesNotApply(f"{_name(path)} does not exist")
    return value


def write(root: Json, path: str, name: str, value: Json, owned: Owned) -> Json:
    """A copy of `root` after one `add`, `replace` or `remove`."""
    keys = pointers.split(path)
    if not keys:
        if name == "remove":
            raise DoesNotApply("the whole state cannot be removed")
        return value
    top = [root]
    holder: Json = top
    slot: str | int = 0
    for position, key in enumerate(keys, 1):
        if not isinstance(holder[slot], dict | list):
            raise DoesNotApply(f"{_name(path)} does not exist")
        if id(holder[slot]) not in owned:
            copy = holder[slot] = holder[slot].copy()
            owned[id(copy)] = copy
        holder = holder[slot]
        slot = _slot(holder, key, path, may_be_new=name == "add" and position == len(keys))
    if name == "remove":
        del holder[slot]
    elif name == "add" and isinstance(slot, int):
        holder.insert(slot, value)
    else:
        holder[slot] = value
    return top[0]


def _slot(holder: Json, key: str, path: str, *, may_be_new: bool) -> str | int:
    if isinstance(holder, dict):
        if may_be_new or key in holder:
            return key
    else:
        index = len(holder) if key == "-" else pointers.index_of(key)
        if index is not None and index < len(holder) + may_be_new:
            return index
    raise DoesNotApply(f"{_name(path)} {'has no place to go' if may_be_new else 'does not exist'}")


def _name(path: str) -> str:
    return path[:200] or "the state"
