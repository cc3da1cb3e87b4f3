"""Reads a log into the model calls, tool calls, nodes and requests that its adapters recorded. No I/O."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ..prompt_log import PARTS, holds_prompt
from ..values import Json, same

MODEL, TOOL, NODE, REQUEST = "model call", "tool call", "node", "request"
OPENS = {"model.requested": MODEL, "tool.called": TOOL, "step.started": NODE, "approval.requested": REQUEST}
_ENDS = {"model.responded": MODEL, "tool.result": TOOL, "step.finished": NODE}
_CLOSINGS = {f"approval.{end}" for end in ("approved", "rejected", "answered", "expired", "cancelled", "stale")}
_MADE_UP_ID = re.compile("[0-9a-f]{32}")


@dataclass(eq=False)
class Entry:
    kind: str
    began: Json
    start: int  # Which start of the run recorded it.
    ended: Json | None = None
    prompt: Json | None = None
    # A request's later records, by type. A call that it did not let run is its `tool.result`.
    later: dict[str, Json] = field(default_factory=dict)
    is_optional: bool = False  # Whether a program that leaves it out still takes the recorded path.
    is_superseded: bool = False  # Whether a later start did it again.
    is_inside: bool = False  # Whether it came while a tool ran, and so may have been that tool's own doing.
    is_from_tool: bool = False  # Whether a request was made by its call's own body, and not before that began.
    is_used: bool = False

    @property
    def seq(self) -> int:
        return int(self.began["seq"])

    @property
    def data(self) -> Json:
        return self.began.get("data") or {}

    @property
    def outcome(self) -> Json:
        return (self.ended or {}).get("data") or {}

    @property
    def call_id(self) -> str | None:
        return self.began.get("correlation_id")

    @property
    def name(self) -> str:
        return name_in(self.kind, self.data)

    @property
    def has_failed(self) -> bool:
        if self.kind == REQUEST:
            return not self.later.keys() & {"approval.claimed", "approval.rejected", "approval.answered"}
        return self.ended is None or self.outcome.get("ok") is False

    def __str__(self) -> str:
        name = self.began.get("actor") if self.kind == MODEL else self.name
        return f"seq {self.seq}, the {self.kind}" + (f" {'of ' * (self.kind == MODEL)}{name!r}" if name else "")


def name_in(kind: str, data: Json) -> str:
    return "" if kind == MODEL else str(data.get("name" if kind == NODE else "tool") or "")


def own_records(records: list[Json]) -> Iterator[Json]:
    """The records that are not a trace's. A fork's copies of decisions count as the decisions."""
    for record in records:
        if not isinstance((record.get("data") or {}).get("span"), dict):
            by = (record.get("origin") or record).get("by")
            yield {**record, "type": record["type"].removeprefix("reported."), "by": by}


def entries_in(records: list[Json]) -> list[Entry]:
    entries: list[Entry] = []
    open: dict[tuple[str, Any], Entry] = {}
    requests: dict[Any, Entry] = {}
    prompts = _Prompts()
    start, completed = 0, set()
    steps: dict[Any, int] = {}  # Each durable step that is under way, and how many entries came before it.
    for record in records:
        type, data, id = record["type"], record.get("data") or {}, record.get("correlation_id")
        prompt = prompts.read(record) if holds_prompt(record) else None
        if type == "run.started":
            start += 1
        elif type == "run.completed":
            completed.add(start)
        elif type == "step.started" and "position" in data:
            steps.setdefault(data["position"], len(entries))
        elif type == "step.finished" and "position" in data:
            del entries[steps.pop(data["position"], len(entries)) :]  # The step is read back whole.
        elif "position" in data or (type == "step.started" and (NODE, id) in open):
            continue
        elif type in OPENS:
            entry = open[OPENS[type], id] = Entry(OPENS[type], record, start, prompt=prompt)
            entries.append(entry)
            if entry.kind == REQUEST:
                requests[record["id"]] = entry
                entry.is_from_tool = (TOOL, id) in open
        elif type in _ENDS and not data.get("interrupted") and (ended := open.pop((_ENDS[type], id), None)):
            ended.ended = None if _was_cut_short(ended.kind, data) else record
            if data.get("rejected") and (request := requests.get(ended.data.get("approval"))):
                request.later[type] = record
        elif type.startswith("approval.") and (request := requests.get(str(data.get("approval")))):
            request.later[type] = record
            request.ended = request.ended or (record if type in _CLOSINGS else None)
    for entry in entries:
        entry.is_optional = entry.ended is None or (entry.start != start and entry.start not in completed)
    _mark_repeats(entries, completed)
    return [entry for entry in entries if not (entry.kind == TOOL and _never_ran(entry))]


def _was_cut_short(kind: str, outcome: Json) -> bool:
    """A stream's consumer stopped, so the call's end says nothing of what it would have given."""
    return outcome.get("outcome") == "unknown" or (kind == MODEL and "error" in outcome and "raised" not in outcome)


def _never_ran(call: Entry) -> bool:
    """A tool that asks by itself hears of a rejection, and still returns something."""
    return bool(call.data.get("rejected") or (call.outcome.get("rejected") and "result" not in call.outcome))


def _mark_repeats(entries: list[Entry], completed: set[int]) -> None:
    """A start that opens with an earlier one's call went back to there. One that failed may also be tried again."""
    calls = [entry for entry in entries if entry.kind != NODE]
    firsts = {entry.start: entry for entry in reversed(calls)}
    for first in firsts.values():
        earlier = [entry for entry in calls if entry.start < first.start and not entry.is_superseded]
        again = [entry for entry in earlier if _is_repeat(entry, first, entry.start in completed)]
        for entry in earlier:
            has_gone_back = bool(again) and entry.seq >= again[-1].seq
            is_decided_later = any(record["seq"] > first.seq for record in entry.later.values())
            is_retried = entry.has_failed and any(
                each.start == first.start and _is_repeat(entry, each, is_exact=True) for each in calls
            )
            if (has_gone_back and not is_decided_later) or is_retried:
                entry.is_superseded = entry.is_optional = True


def _is_repeat(earlier: Entry, later: Entry, is_exact: bool) -> bool:
    if (earlier.kind, earlier.name) != (later.kind, later.name):
        return False
    if earlier.kind == MODEL:
        # A system prompt may hold the time. Without prompts, nothing tells a repeat from the next turn.
        prompts = [(each.prompt or {}).get("messages") or [] for each in (earlier, later)]
        said = [[each for each in prompt if is_exact or each.get("role") != "system"] for prompt in prompts]
        return bool(said[0]) and same(*said)
    ids = {None if _MADE_UP_ID.fullmatch(each.call_id or "") else each.call_id for each in (earlier, later)}
    asked = [[each.data.get("args"), each.data.get("question")] for each in (earlier, later)]
    return len(ids) == 1 and same(*asked)


class _Prompts:
    """Puts the ranges of prompt_log.py back. A prompt that refers to a lost record is `{"lost": True}`."""

    def __init__(self) -> None:
        self._known: dict[int | str, Json] = {}

    def read(self, record: Json) -> Json:
        series, stored = str(record["id"]).rpartition(".")[0], record["data"]["prompt"]
        try:
            prompt = {part: list(self._items(stored[part], part, series)) for part in PARTS if part in stored}
        except (LookupError, TypeError):
            return {"lost": True}
        self._known[record["seq"]] = self._known[record["id"]] = prompt
        return prompt

    def _items(self, stored: Any, part: str, series: str) -> Iterator[Json]:
        for item in stored:
            if isinstance(item, list):
                yield from self._known[item[3] if item[3:] else f"{series}.{item[0]}"][part][item[1] : item[2]]
            elif isinstance(item, dict):
                yield item
            else:
                raise TypeError("A mask took the whole item.")
