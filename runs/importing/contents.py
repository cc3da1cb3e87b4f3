"""Surveys what a file evidently holds: messages, calls, token counts and an ending.

It shares no parser with the readers, so that it can tell when one of them has missed something.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, as_text, fingerprint
from runs.formats.base import Row
from runs.formats.readers.generic.fields import NAMES, count_in
from runs.formats.readers.generic.kinds import kind_of, outcome_of, says_failed
from runs.formats.shared import chat

_WHOLE_ROWS, _STRIDE = 1000, 50  # After so many rows, one in so many is looked at.
_MOST_VALUES = 400_000
_MOST_DEPTH = 24
_ROLES = {
    **dict.fromkeys(("user", "human", "usermessage", "humanmessage", "userprompt", "prompt"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "assistantmessage", "aimessage"), "assistant"),
}
_SUM = r"(.*\.)?(total|accumulated|cumulative|num|n)?"
_MEANINGS = {
    # What these hold did not happen in the run, or is a copy of what did.
    "aside": "tools|examples?|demos?|demonstrations|.*schemas?|config|settings|expected.*|target|ground.*|tasks"
    "|tooluseresult|attachment|.?debug|systeminstructions?|replacementhistory|compressedhistory|modelusage|otherchoices|ratelimits",
    "role": "role|speaker|sender|from|author|type|kind|partkind|messagetype",
    "text": "content|parts|text|message|value|blocks|contents|data",
    "call_id": "(tool|function)?(call|use)id",
    "name": "name|tool|toolname|function|functionname",
    "args": "args|arguments|input|toolargs|toolinput",
    "result": "output|result|response",
    "status": "status|state",
    "is_error": "iserror|error",
    "input": _SUM + r"((in|input|prompt|request)tokens?(count|used)?|tokens(in|input|prompt|sent|evaluated))"
    r"|promptevalcount|.*\.tokencount\.prompt",
    "output": _SUM + r"((out|output|completion|candidates|response|generated|generation)tokens?(count|used)?"
    r"|tokens(out|output|completion|received|generated|predicted))|evalcount|.*\.tokencount\.completion",
    "chat": "|".join(NAMES["chat"]),
    "run": "(run|session|conversation|thread)id",
    "usage": ".*usage.*|tokens",
    "calls": "(tool|function)(calls?|uses?|requests?|invocations?)",
}
_PATTERNS = {meaning: re.compile(pattern) for meaning, pattern in _MEANINGS.items()}
_CALL_KINDS = re.compile(r"(tool|function)\.?(call|use|request|invocation)$")
_RESULT_KINDS = re.compile(r"^tool$|(tool|function).*(result|response|output|return|complete)$")
_NO_TOOLS = ("transfer_to_", "final_result")  # A model asks for a handoff, or gives its answer, as if it were a call.


@dataclass
class Place:
    line: int
    path: tuple[str, ...]


@dataclass
class Contents:
    """Each message and call is there once, however often the file repeats it, with the first place that has it."""

    messages: dict[str, dict[str, Place]] = field(default_factory=lambda: {"user": {}, "assistant": {}})
    # One call may show in several ways, so each way is counted by itself.
    calls: defaultdict[str, dict[str, Place]] = field(default_factory=lambda: defaultdict(dict))
    distinct_calls: set[str] = field(default_factory=set)  # Of those with an id, by all that they hold.
    is_sample: bool = False
    handoffs: set[str] = field(default_factory=set)
    streamed: set[str] = field(default_factory=set)
    tokens: dict[str, tuple[float, Place]] = field(default_factory=dict)  # The largest `input` and `output` count.
    non_numbers: dict[str, Place] = field(default_factory=dict)  # Token counts that are none, by their key.
    chats: dict[str, Place] = field(default_factory=dict)  # The chats of messages that name no run, by id.
    results: dict[str, Place] = field(default_factory=dict)  # These two are by call id.
    failures: dict[str, Place] = field(default_factory=dict)
    ending: tuple[str, Place] | None = None  # `ok` or `failed`.
    copies: tuple[str, ...] = ()  # Messages under these keys are left out.
    values: int = 0

    def add(self, value: Json, line: int, path: tuple[str, ...] = ()) -> None:
        self.values += 1
        if len(path) > _MOST_DEPTH or self.values > _MOST_VALUES:
            return
        if isinstance(value, list):
            for item in value:
                self.add(item, line, path)
        elif isinstance(value, dict):
            self._add_object(value, line, path)
        elif isinstance(value, str) and isinstance(inner := chat.parsed(value), dict | list):
            self.add(inner, line, path)

    def without(self, other: "Contents") -> "Contents":
        return Contents(
            messages={role: without(found, other.messages[role]) for role, found in self.messages.items()},
            calls=defaultdict(dict, {way: without(found, other.calls[way]) for way, found in self.calls.items()}),
            tokens={side: most for side, most in self.tokens.items() if most[0] > other._most(side)},
            non_numbers=without(self.non_numbers, other.non_numbers),
            results=without(self.results, other.results),
            failures=without(self.failures, other.failures),
            ending=self.ending,
        )

    def _add_object(self, record: JsonObject, line: int, path: tuple[str, ...]) -> None:
        if record.get("type") == "progress" or record.get("is_demo") or _is_notice(record):
            return  # A sub-agent's turn, an example, or the runtime's words in the model's name.
        if isinstance(response_id := record.get("responseId"), str) and "candidates" in record:
            is_last = any(each.get("finishReason") for each in chat.objects(record["candidates"]))
            if response_id in self.streamed or not is_last:
                self.streamed.add(response_id)
                return  # One chunk of a reply.
        if len(record) == 2 and isinstance(record.get("key"), str) and isinstance(record.get("value"), dict):
            record = {record["key"]: next(iter(record["value"].values()), None)}  # An attribute in OTLP.
        place, held = Place(line, path), dict[str, list[Json]]()
        is_usage = bool(path) and _meaning(path[-1]) == "usage"
        for key, value in record.items():
            meaning = key if is_usage and key in ("input", "output") else _meaning(key)
            held.setdefault(meaning, []).append(value)
            if meaning in ("input", "output"):
                count = chat.count(value) or count_in(value)
                if count and count > self._most(meaning):
                    self.tokens[meaning] = count, Place(line, (*path, key))
                elif count is None and key != meaning and isinstance(value, str) and value.strip():
                    self.non_numbers.setdefault(key, Place(line, (*path, key)))
        role = next(filter(None, map(_role, held.get("role", ()))), None)
        is_copy = any(key in path for key in self.copies)
        if role and not is_copy and (text := next(filter(None, map(words_of, held.get("text", ()))), None)):
            self.messages[role].setdefault(text, place)
        if role and "run" not in held and (chat_id := str(held.get("chat", [""])[0] or "").strip()):
            self.chats.setdefault(chat_id, place)
        is_tool = self._add_call(record, held, place)
        for key, value in record.items():
            # A tool's arguments and output, and a message's words, may be about anything.
            if (
                _meaning(key) != "aside"
                and not (is_tool and "usage" not in key)
                and not (role and isinstance(value, str))
            ):
                self.add(value, line, (*path, key))

    def _add_call(self, record: JsonObject, held: dict[str, list[Json]], place: Place) -> bool:
        """Note a call or a result, and say whether the record is nothing more."""
        kinds = [normalise_key(kind) for kind in held.get("role", ()) if isinstance(kind, str) and len(kind) < 40]
        is_listed = bool(place.path) and _meaning(place.path[-1]) == "calls"
        function = chat.as_dict(record.get("function"))
        name = next((each for each in [*held.get("name", ()), function.get("name")] if isinstance(each, str)), "")
        is_call = bool(name) and (is_listed or any(map(_CALL_KINDS.search, kinds)))
        call_id = next((each.strip() for each in held.get("call_id", ()) if each and isinstance(each, str)), None)
        own_id, is_result = call_id or as_text(record.get("id")).strip(), any(map(_RESULT_KINDS.search, kinds))
        if name.startswith(_NO_TOOLS):
            self.handoffs.add(own_id)
        elif own_id in self.handoffs:
            pass
        elif is_call or (call_id and name and "args" in held):
            content = fingerprint([own_id, name, held.get("args"), function.get("arguments")])
            key = own_id or content
            self.distinct_calls |= {content} if own_id else set()
            self.calls["by call id" if call_id else "by id" if own_id else "by content"].setdefault(key, place)
        elif call_id and is_result:
            self.calls["by call id"].setdefault(call_id, place)
        if call_id and call_id not in self.handoffs:
            stated = [*held.get("status", ()), *(chat.as_dict(each).get("type") for each in held.get("result", ()))]
            statuses = (outcome_of(each) for each in stated if isinstance(each, str))
            if any(held.get("is_error", ())) or record.get("success") is False or "failed" in statuses:
                self.failures.setdefault(call_id, place)
            if (name and any(held.get("result", ()))) or record.get("output") or (is_result and not is_call):
                self.results.setdefault(call_id, place)
        return is_call or bool(call_id and "calls" not in held and "usage" not in held)

    def _most(self, side: str) -> float:
        return self.tokens[side][0] if side in self.tokens else 0


def survey(rows: Iterable[Row], copies: tuple[str, ...] = ()) -> Contents:
    """What the rows hold. Of a long file that is a sample, and so a lower bound."""
    contents, last, count = Contents(copies=copies), None, 0
    for count, last in enumerate(rows, 1):
        if count <= _WHOLE_ROWS or not count % _STRIDE:
            contents.add(last.value, last.line)
    contents.is_sample = count > _WHOLE_ROWS or contents.values > _MOST_VALUES
    if last and isinstance(last.value, dict):
        contents.ending = _ending(last.value, last.line, is_document=count == 1)
    return contents


def without(found: dict[str, Place], others: dict[str, Place]) -> dict[str, Place]:
    return {key: place for key, place in found.items() if key not in others}


def words_of(body: Json) -> str:
    """The start of a message's text, without its spacing."""
    if isinstance(body, dict):
        is_text = as_text(body.get("type", body.get("kind", "text"))).endswith("text") and not body.get("thought")
        return (
            words_of(body.get("text") or body.get("content") or body.get("parts") or body.get("data"))
            if is_text
            else ""
        )
    if isinstance(body, list):
        return next(filter(None, map(words_of, body)), "")
    return "".join(body[:400].split())[:80] if isinstance(body, str) else ""


def _ending(record: JsonObject, line: int, *, is_document: bool) -> tuple[str, Place] | None:
    stated = outcome_of(record.get("status")) if isinstance(record.get("status"), str) else None
    kind = kind_of(as_text(record.get("type") or record.get("event"))[:60])
    is_end = kind in ("run.end", "run.fail") or record.get("event") == "chain_end"
    is_whole = is_document and any(map(chat.objects, record.values()))
    if (is_end or is_whole) and (key := next((key for key in record if says_failed(key, record[key])), None)):
        return "failed", Place(line, (key,))
    if is_end:
        return "failed" if kind == "run.fail" or stated == "failed" else "ok", Place(line, ())
    return (stated, Place(line, ("status",))) if is_document and stated in ("ok", "failed") else None


def _is_notice(record: JsonObject) -> bool:
    return bool(record.get("isApiErrorMessage")) or record.get("model") == "gateway-injected"


def _role(value: Json) -> str | None:
    name = chat.as_dict(value).get("role", value)
    return _ROLES.get(normalise_key(name).replace(".", "")) if isinstance(name, str) and len(name) < 30 else None


@lru_cache(maxsize=4096)
def _meaning(key: str) -> str:
    name = normalise_key(key[:100])
    return next((meaning for meaning, pattern in _PATTERNS.items() if pattern.fullmatch(name)), "")
