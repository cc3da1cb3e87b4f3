"""Compares what was recorded with what the program sends now, and says how they differ. No I/O."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..values import Json, matches

_ABSENT: Any = object()
_SHOWN, _WIDTH = 3, 160
_LAYOUT = ("style", "restated")  # These say how a message's JSON was written, and not what it holds.


class Difference(NamedTuple):
    path: str
    recorded: Any
    now: Any


@dataclass(frozen=True)
class Comparison:
    ignore: Sequence[re.Pattern[str]] = ()
    ignore_wording: bool = False

    def of_prompts(self, recorded: Json, now: Json) -> Iterator[Difference]:
        for part in recorded.keys() & now.keys() & {"messages"}:
            for at in range(max(len(recorded[part]), len(now[part]))):
                before, after = (_item(each[part], at) for each in (recorded, now))
                if _ABSENT in (before, after):
                    yield Difference(f"/{part}/{at}", before, after)
                elif not before.get("left_out"):
                    yield from self.of(self._message(before), self._message(after), f"/{part}/{at}")
        if "tools" in recorded and "tools" in now:
            yield from self.of(self._tools(recorded["tools"]), self._tools(now["tools"]), "/tools")
        if "settings" in recorded and "settings" in now:
            yield from self.of(_merged(recorded["settings"]), _merged(now["settings"]), "/settings")

    def of(self, recorded: Any, now: Any, path: str = "") -> Iterator[Difference]:
        if isinstance(recorded, dict) and isinstance(now, dict):
            # LangGraph gives each message of a state a random id.
            made_up = ("id",) if {"content", "additional_kwargs"} <= now.keys() else ()
            for key in {**recorded, **now}:
                if key not in made_up:
                    yield from self.of(recorded.get(key, _ABSENT), now.get(key, _ABSENT), f"{path}/{key}")
        elif isinstance(recorded, list) and isinstance(now, list):
            for at in range(max(len(recorded), len(now))):
                yield from self.of(_item(recorded, at), _item(now, at), f"{path}/{at}")
        elif now is _ABSENT or not (matches(recorded, now) or matches(self._kept(recorded), self._kept(now))):
            yield Difference(path, recorded, now)

    def _kept(self, value: Any) -> Any:
        for pattern in self.ignore if isinstance(value, str) else ():
            value = pattern.sub("", value)
        return value

    def _message(self, message: Json) -> Json:
        is_ignored = self.ignore_wording and message.get("role") in ("system", "developer", "user")
        kept = {key: item for key, item in message.items() if key not in _LAYOUT + ("content",) * is_ignored}
        if isinstance(calls := kept.get("tool_calls"), list):
            kept["tool_calls"] = [self._message(call) if isinstance(call, dict) else call for call in calls]
        return kept

    def _tools(self, tools: list[Json]) -> Json:
        """By name, so that one more tool is one difference."""
        named: Json = {}
        for tool in tools:
            function = tool["function"] if isinstance(tool.get("function"), dict) else tool
            name = str(function.get("name") or tool.get("type"))
            while name in named:
                name += "+"
            named[name] = _undescribed(function) if self.ignore_wording else function
        return named


def in_words(differences: Sequence[Difference]) -> str:
    lines = []
    for path, *values in differences[:_SHOWN]:
        texts = ["(nothing)" if each is _ABSENT else json.dumps(each, ensure_ascii=False) for each in values]
        shared = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), 0)
        start = max(shared - _WIDTH // 4, 0) if max(map(len, texts)) > _WIDTH else 0
        before, after = ("…" * bool(start) + t[start : start + _WIDTH] + "…" * (len(t) > start + _WIDTH) for t in texts)
        lines += [f"  {path}", f"    recorded: {before}", f"    now:      {after}"]
    more = len(differences) - _SHOWN
    return "\n".join(lines + [f"  and {more} more"] * (more > 0))


def _item(items: list[Any], at: int) -> Any:
    return items[at] if at < len(items) else _ABSENT


def _merged(settings: list[Json]) -> Json:
    return {key: value for setting in settings for key, value in setting.items()}


def _undescribed(value: Any) -> Any:
    if not isinstance(value, dict):
        return list(map(_undescribed, value)) if isinstance(value, list) else value
    return {key: _undescribed(each) for key, each in value.items() if key != "description" or isinstance(each, dict)}
