"""A timeline row's title, and its one-line summary of what the record changed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from os.path import commonprefix

from runs.core.attachments import attachment_of, without_files
from runs.core.events.event import Event
from runs.core.events.types import REPORTED, type_of
from runs.core.fold.pairing import outcome_of
from runs.core.json import pointers
from runs.core.json.diff import Change, diff
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, as_text, dumps
from runs.core.problems import Problem
from runs.core.text import WIDTH, brief, clip, text_of

_DECISIONS = ("approval.voted", "approval.approved", "approval.rejected")
_MAY_BE_A_FILE = re.compile(r"base64|data:\w+/|iVBORw0KGg|/9j/|R0lGOD|UklGR|[A-Za-z0-9+/]{32}")


def title_of(record: Event) -> str:
    name, data = record.type.removeprefix(REPORTED), record.data
    if name == "tool.called":
        return _one_line(data.get("args") or None, has_parts=False)
    if name == "tool.result":
        failed = outcome_of(data) != "ok" and data.get("error")
        return _one_line(_error_text(failed) or data.get("result"))
    if name == "run.failed":
        return _one_line(_error_text(data.get("error")))
    if name == "message":
        return _one_line(data.get("content"))
    if name == "approval.answered":
        return _one_line(as_text(data.get("answer")))
    if name in _DECISIONS and (what := _what_was_decided(record)):
        return clip(" · ".join(filter(None, [what, as_text(data.get("reason"))])))
    for key in type_of(name).title_keys:
        if data.get(key):
            return _one_line(data[key])
    return ""


def _what_was_decided(record: Event) -> str:
    """A decision's edit, or the change that it did not commit. A row shows a committed one as its summary."""
    edit, changes = record.data.get("edit"), record.data.get("changes")
    if isinstance(edit, dict):
        return f"edited: {describe(diff(edit.get('before'), record.data.get('args')))}"
    return describe_changes(changes) if isinstance(changes, list) and record.change is None else ""


def describe_changes(changes: list[Json]) -> str:
    """`describe` for a diff of the state as an approval holds it. An imported one may hold anything."""
    valid = [each for each in changes if isinstance(each, dict) and as_text(each.get("path")).startswith("/state")]
    sides = [(each["path"][len("/state") :], each.get("before", MISSING), each.get("after", MISSING)) for each in valid]
    with suppress(Problem):
        return describe([Change(*each) for each in sides if each[1] is not each[2]])
    return ""


def _error_text(error: Json) -> Json:
    """`{"type": "Timeout", "message": "no reply"}` as `Timeout: no reply`."""
    if not (isinstance(error, dict) and isinstance(error.get("message"), str) and error["message"]):
        return error
    return f"{error['type']}: {error['message']}" if isinstance(error.get("type"), str) else error["message"]


def _one_line(value: Json, *, has_parts: bool = True) -> str:
    """A value as one line, with a label in place of each file. Only one that may hold a file is searched."""
    line = _start_of(value, has_parts)
    may_hold_file = _MAY_BE_A_FILE.search(line) or (has_parts and isinstance(value, list))
    if not may_hold_file:
        return line
    return _start_of(without_files(value, most=WIDTH, levels=4), has_parts)


def _start_of(value: Json, has_parts: bool) -> str:
    """A value as one line. A list is read as the parts of a message only if it has that shape."""
    if isinstance(value, str):
        return clip(value)
    is_data = isinstance(value, list) and not (has_parts and all(isinstance(part, dict | str) for part in value))
    if is_data or isinstance(value, dict):
        return clip(dumps(value)[: WIDTH * 4].decode(errors="ignore"))
    return clip(text_of(value))


@lru_cache(maxsize=256)
def dotted(path: str) -> str:
    """`/order/items/0` as `order.items[0]`."""
    keys = pointers.split(path)
    return "".join(f"[{key}]" if key.isdigit() else f".{key}" for key in keys).removeprefix(".") or "state"


def describe(changes: Sequence[Change]) -> str:
    """The first change in full and the count of the rest: `order.status "paid" → "refunded" and 2 more`."""
    if not changes:
        return ""
    first = changes[0]
    if first.op == "replace":
        before, after = _from_difference(first.before, first.after)
        what = f"{_brief(before, 24)} → {_brief(after, 24)}"
    else:
        what = f"+ {_brief(first.after, 40)}" if first.op == "add" else f"− {_brief(first.before, 40)}"
    rest = f" and {len(changes) - 1} more" if len(changes) > 1 else ""
    return f"{clip(dotted(first.path[:400].removesuffix('~')), 50)} {what}{rest}"


def _brief(value: Json, width: int) -> str:
    start = brief(value, width)
    return brief(without_files(value, most=width, levels=3), width) if _MAY_BE_A_FILE.search(start) else start


def _from_difference(before: Json, after: Json) -> tuple[Json, Json]:
    """Two texts with a long start in common, from the word where they part."""
    if not (isinstance(before, str) and isinstance(after, str)) or attachment_of(after):
        return before, after
    shared = len(commonprefix([before[:20_000], after[:20_000]]))  # noqa: RUF071 (texts, not paths)
    if shared < 16:
        return before, after
    start = before.rfind(" ", shared - 8, shared) + 1 or shared - 4
    return "…" + before[start : start + 40], "…" + after[start : start + 40]
