"""The reply of a model call that an earlier release recorded, which kept only its text. No I/O."""

from __future__ import annotations

from typing import NamedTuple

from ..errors import Unrestorable
from ..values import Json
from .entries import MODEL, TOOL, Entry
from .playback import Playback


class Reply(NamedTuple):
    text: str
    calls: list[Json]  # Each with its `id`, `name` and `args`.
    tokens: dict[str, int]


def reply_of(playback: Playback, entry: Entry) -> Reply:
    """The tool calls are those that were made or asked about before the next model call."""
    ended = (entry.ended or {})["seq"]
    others = [each for each in playback.entries if each.kind == MODEL and each is not entry]
    until = min((each.seq for each in others if each.seq > ended), default=playback.records[-1]["seq"] + 1)
    between = [record for record in playback.records if ended < record["seq"] < until]
    asked = {record["id"]: record for record in between if record["type"] == "approval.requested"}
    calls: dict[str, tuple[int, Json]] = {}
    for record in between:
        data, id = record.get("data") or {}, record.get("correlation_id")
        if record["type"] in ("tool.called", "approval.requested") and id and "tool" in data and "position" not in data:
            original = asked.get(str(data.get("approval")), record)  # A reviewer may have edited the arguments.
            playback.check_masks(entry, original, "args")
            calls.setdefault(
                id, (original["seq"], {"id": id, "name": data["tool"], "args": original["data"].get("args")})
            )
    text, usage = entry.outcome.get("content") or "", entry.outcome.get("usage") or {}
    overlaps = any(each.ended and each.seq < until and each.ended["seq"] > entry.seq for each in others)
    tools = [each for each in playback.entries if each.kind == TOOL]
    is_open = any(each.seq < until < each.ended["seq"] for each in tools if each.ended and each.seq > ended)
    if overlaps or is_open or any(record["type"] == "handoff" for record in between) or not (text or calls):
        raise playback.fail(
            Unrestorable(
                f"An earlier release of the client recorded {entry}, and kept too little of its reply: "
                "no structured output, no handoff, and not whose calls are whose. Record the run again."
            )
        )
    tokens = {name: usage.get(name, 0) for name in ("input_tokens", "output_tokens")}
    return Reply(text, [call for _, call in sorted(calls.values(), key=lambda each: each[0])], tokens)
