"""One line for what a record is, and one for what it changed."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from os.path import commonprefix

from runs.core import pointers
from runs.core.diff import Change
from runs.core.events import REPORTED, Event
from runs.core.pairing import outcome_of
from runs.core.values import Json, as_text, dumps

WIDTH = 110

_HEADLINES = {
    "run.started": ("name",),
    "run.completed": ("result",),
    "run.failed": ("error",),
    "model.requested": ("model",),
    "model.responded": ("content", "model"),
    "step.started": ("name",),
    "step.finished": ("name",),
    "checkpoint": ("label",),
    "state.changed": ("label",),
    "approval.requested": ("summary", "tool"),
}
_FALLBACK = ("reason", "message", "summary", "name", "title", "text", "content", "label", "tool")


def clip(text: str, width: int = WIDTH) -> str:
    """One line of at most `width` characters, which any database column can hold."""
    line = text[: width * 2]
    if not line.isprintable():
        line = " ".join(line.replace("\0", "␀").split())
    return line if len(line) <= width and len(text) <= width * 2 else line[: width - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def brief(value: Json, width: int = 60) -> str:
    """The start of a value as JSON, at a cost that does not grow with the value."""
    return clip(dumps(_start(value, width, 3)).decode(), width)


def _start(value: Json, width: int, levels: int) -> Json:
    if isinstance(value, str):
        return value[: width + 1]
    if not isinstance(value, dict | list) or not value:
        return value
    if not levels:
        return "…"
    most = width // 2 + 1
    if isinstance(value, list):
        return [_start(item, width, levels - 1) for item in value[:most]]
    return {key[:width]: _start(item, width, levels - 1) for key, item in islice(value.items(), most)}


def text_of(content: Json) -> str:
    """The words of a message, whose content may be a list of parts."""
    if isinstance(content, list):
        parts = [part.get("text") or part.get("content") if isinstance(part, dict) else part for part in content]
        if words := [part for part in parts if isinstance(part, str)]:
            return "\n".join(words)
    return as_text(content)


def title_of(record: Event) -> str:
    name, data = record.type.removeprefix(REPORTED), record.data
    if name == "tool.called":
        return _words(data.get("args") or None, has_parts=False)
    if name == "tool.result":
        failed = outcome_of(data) != "ok" and data.get("error")
        return _words(failed or data.get("result"))
    if name == "message":
        return _words(data.get("content"))
    for key in _HEADLINES.get(name, _FALLBACK):
        if data.get(key):
            return _words(data[key])
    return ""


def _words(value: Json, *, has_parts: bool = True) -> str:
    """A list is read as the parts of a message only where it can be one."""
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
        what = f"{brief(before, 24)} → {brief(after, 24)}"
    else:
        what = f"+ {brief(first.after, 40)}" if first.op == "add" else f"− {brief(first.before, 40)}"
    rest = f" and {len(changes) - 1} more" if len(changes) > 1 else ""
    return f"{clip(dotted(first.path[:400].removesuffix('~')), 50)} {what}{rest}"


def _from_difference(before: Json, after: Json) -> tuple[Json, Json]:
    """Two texts with a long start in common, from the word where they part."""
    if not (isinstance(before, str) and isinstance(after, str)):
        return before, after
    shared = len(commonprefix([before[:20_000], after[:20_000]]))  # noqa: RUF071 (texts, not paths)
    if shared < 16:
        return before, after
    start = before.rfind(" ", shared - 8, shared) + 1 or shared - 4
    return "…" + before[start : start + 40], "…" + after[start : start + 40]
