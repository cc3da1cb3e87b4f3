"""Turns the records of one conversation into events: each call, result and count once, however often it is written."""

import re
from collections import Counter
from collections.abc import Iterable

from runs.core.json.values import Json, JsonObject, as_text
from runs.formats import Item, Items, Source
from runs.formats.mapping import value_at
from runs.formats.readers.agents.edits import Edit, edits_of
from runs.formats.readers.agents.session import Session
from runs.formats.readers.conversations.runtime import Note, Runtime
from runs.formats.readers.generic.kinds import kind_of, outcome_of
from runs.formats.shared import chat, finding, inferred_end

_SIDES = ("input_tokens", "output_tokens")
_FIELDS = chat.Aliases(
    time="timestamp created_at time ts created create_time started_at",
    kind="type event kind message_type",
    error="error error_message",
    path="file_path path",
    text="content contents file_text",
    old="old_string old_str old_text",
    new="new_string new_str new_text",
)
_TOOL_SIDES: dict[str, chat.Side] = {"tool.start": "call", "tool.end": "result", "tool.fail": "result"}
_WRITERS = ("write", "write_file", "write_to_file", "create")
_ENDS = re.compile(r"result$|shutdown$|summary$")


def time_of(record: Json) -> Json:
    time = _FIELDS.of(finding.opened(chat.as_dict(record)) | chat.as_dict(record)).get("time")
    return time.get("created") or time.get("start") if isinstance(time, dict) and "$date" not in time else time


class Turns:
    def __init__(self, source: Source, runtime: Runtime, run: str | None) -> None:
        self.session = Session(source, run, is_saved=runtime.logs_results and not runtime.is_live)
        self.runtime, self.position = runtime, 0
        self.counted = Counter[str]()  # The run's tokens so far.
        self.at_last_total = Counter[str]()
        self.has_reply_counts = False
        self.last_counts: tuple[Json, JsonObject] = (None, {})  # A reply's id, and its usage.
        self.done: set[str] = set()  # The keys of the events so far, where a record may come again.
        self.answered: set[str] = set()
        self.asked: list[str] = []  # The latest calls, for results that name none.
        self.is_asking = False  # Whether the last event was a call.
        self.unnamed = 0
        self.is_rewritten = source.layout == "array" or len(source.head) == 1  # Not appended to.
        self.numbers = Counter[str]()  # Of each kind of event in this record.
        self.key, self.time = "", None

    def add(self, records: Iterable[Json], suffix: str = "") -> Items:
        """Read the next records. One with no id of its own is named by its position and the `suffix`."""
        session, runtime = self.session, self.runtime
        for record in records:
            fields = chat.as_dict(record)
            own = next((as_text(found) for path in runtime.keys if (found := value_at(fields, path))), None)
            self.key, self.time, self.numbers = own or f"#{self.position}{suffix}", time_of(record), Counter()
            session.retold = own is not None
            session.at(self.key, self.time)
            as_is = record if isinstance(record, Note) else Note("keep", {"value": record})
            for each in runtime.rewrite(fields, self.position) if fields else [as_is]:
                if isinstance(each, Note):
                    yield from self.note(*each)
                elif message := finding.message_in(each):
                    yield from self._message(message, fields)
                else:
                    yield from self._other(each)
            if runtime.is_declared:
                session.at(self.key, self.time)  # A later record may name this one as its parent.
            self.position += 1

    def note(self, kind: str, value: JsonObject) -> Items:
        """Act on what a `Note` holds."""
        session = self.session
        if kind == "event":
            yield from self._emit([value])
        elif kind == "keep" and not self.runtime.is_declared:
            yield from session.emit_raw("unknown", value, value.get("type"))
        elif kind == "keep":
            self._at("kept")
            yield from session.defer(value)
        elif kind == "rewind":
            yield from session.rewind(as_text(value.get("id")))
        elif kind == "unfinished":
            session.source.warn(
                "The last reply is unfinished, and was left out. Import the file again when it is done.", on_page=True
            )
            yield from session.resume()
        elif kind == "total":
            self._at("total")
            # A total that is less than what was counted is of the stretch since the last one.
            is_whole = value.get("output_tokens", 0) >= self.counted["output_tokens"]
            counted = self.counted if is_whole else self.counted - self.at_last_total
            missing = Counter({side: round(amount, 9) for side, amount in _amounts(value).items()}) - counted
            self.counted += missing
            self.at_last_total = self.counted.copy()
            yield from session.emit_usage_gap(missing, _only_model(value))
        else:
            self._at("end")
            yield from session.infer_end(kind, **value)

    def _message(self, message: JsonObject, record: JsonObject) -> Items:
        events = chat.events_of(message)
        for data in (event["data"] for event in events if event["type"] == "message"):
            if data["role"] == "user" and self.runtime.has_injected(data["content"]):
                data["role"] = "system"
            elif data["role"] == "user" and self.runtime.parent_key in record and self.key not in self.done:
                yield from self.session.follow(as_text(record[self.runtime.parent_key]) or None)
        speaker = next((name for key in ("author", "source") if isinstance(name := message.get(key), str)), None)
        is_agent = "models_usage" in message or "actions" in message
        yield from self._emit(events, message.get("id"), speaker if is_agent and speaker != "user" else None)
        if chat.role_of(message) != "tool" and (error := _FIELDS.of(message).get("error", str | dict)):
            yield from self._error(error)

    def _other(self, record: JsonObject) -> Items:
        """Read a record of a stream of events, which may be a call, a result, a count or an ending."""
        flat, name = finding.opened(record), as_text(_FIELDS.of(record).get("kind", str))[:80]
        kind, usage = kind_of(name) or "", chat.usage_in(flat)
        if events := chat.tool_events(flat, _TOOL_SIDES.get(kind)):
            yield from self._emit(events)
        elif kind == "error" or name.endswith((".error", "_error")):
            yield from self._error(_FIELDS.of(flat).get("error") or flat.get("content") or flat)
        elif kind in ("run.end", "run.fail") or (_ENDS.search(name) and (usage or "status" in flat)):
            yield from self.note("keep", record)
            yield from self.note("total", usage or {})
            has_failed = kind == "run.fail" or flat.get("is_error") or outcome_of(flat.get("status")) == "failed"
            error = {"error": _FIELDS.of(flat).get("error") or flat.get("result") or name}
            yield from self.note("run.failed", error) if has_failed else self.note("run.completed", {})
        elif usage and not self.has_reply_counts:  # Beside replies that have counts, it only repeats them.
            data = chat.rest({"model": usage.get("model") or flat.get("model"), "usage": usage})
            yield from self._emit([chat.new_event("model.responded", data, record)])
            self.has_reply_counts, self.last_counts = False, ("", usage)
        else:
            yield from self.note("keep", record)

    def _error(self, error: Json) -> Items:
        said = finding.opened(error).get("message") or error if isinstance(error, dict) else error
        if re.search(r"abort|cancel", as_text(chat.as_dict(error).get("name") or said)[:60], re.IGNORECASE):
            yield from self.note("run.interrupted", {"reason": said})
        else:
            yield from self._emit([chat.new_event("error", {"message": said}, chat.as_dict(error))])
            yield from self.note("run.failed", {"error": said})

    def _emit(self, events: list[JsonObject], reply_id: Json = None, actor: str | None = None) -> Items:
        for event in events:
            if event["type"] == "model.responded":
                yield from self._reply(event, reply_id, actor)
            elif event["type"] == "tool.called":
                if self._at("call") and self._is_new_call(event):
                    yield from self.session.emit([event], actor)
            elif event["type"] == "tool.result":
                if self._joins(event) and self._at("result", event["correlation_id"]):
                    call = self.session.open_calls.get(event["correlation_id"])
                    if not (call or event["data"].get("tool") or self.runtime.is_declared):
                        self.session.source.warn(
                            "A tool's result has no call that could be read, so it shows no tool.", on_page=True
                        )
                    self.answered.add(event["correlation_id"])
                    edits = _edits(call) if call and self.runtime.is_declared else None
                    yield from self.session.emit([event], actor, edits)
            elif self._at(event["type"]):
                yield from self.session.emit([event], actor)
            self.is_asking = event["type"] == "tool.called"

    def _at(self, kind: str, name: str | None = None) -> bool:
        """Go to the record's next event of this kind, and say whether it is new.

        A record that is rewritten in place gains events, so each has a key of its own and not a position.
        """
        if not self.runtime.is_declared:
            return True
        self.numbers[kind] += 1
        key = f"{self.key}:{kind}:{name or self.numbers[kind]}"
        self.session.at(key, self.time)
        is_new = key not in self.done
        self.done |= {key, self.key}
        return is_new

    def _reply(self, event: JsonObject, reply_id: Json, actor: str | None) -> Items:
        """A reply may be written before its tokens are known. They then follow in an event of their own."""
        data, session = event["data"], self.session
        usage = data.pop("usage", None) or {}
        if not self.runtime.is_declared:
            data |= chat.rest({"usage": self._count(usage, reply_id)})
            yield from session.emit([event], actor)
            return
        has_words = bool(data.get("content") or data.get("reasoning"))
        step = self.numbers["step"] = self.numbers["step"] + 1
        draft = f"{self.key}:text:{step}"
        if not any(map(usage.get, _SIDES)):
            yield from session.emit([event], actor) if has_words and self._at("text", str(step)) else ()
        elif self._at("reply", str(step)) and (usage := self._count(usage, reply_id)):
            alone = {"type": "model.responded", "data": chat.rest({"model": data.get("model"), "usage": usage})}
            data["usage"] = usage
            for item in session.emit([alone if draft in self.done else event], actor):
                if draft in self.done or not self.is_rewritten or item.event["type"] != "model.responded":
                    yield item
                else:
                    yield item._replace(unless=f"{draft}:0")
                    late = chat.with_fields(alone, id=f"{draft}:usage", time=session.time)
                    yield Item(late, item.run, item.line, retold=True, only_after=f"{draft}:0")
                    # An import that stopped at the draft took it for the run's end.
                    ending = inferred_end.inferred("run.completed", draft, session.time)
                    yield from inferred_end.resume_after(ending, item.run, item.line)

    def _count(self, usage: JsonObject, reply_id: Json) -> JsonObject:
        """What a reply adds to the run's usage. Each piece of a streamed one repeats the count so far."""
        (last_id, last), stated = self.last_counts, usage
        if usage and last and ((last_id == reply_id and reply_id) or (last_id == "" and _same_counts(usage, last))):
            before = chat.amounts_of(last)
            usage = chat.gained({name: amount - before[name] for name, amount in chat.amounts_of(usage).items()})
        self.last_counts = (reply_id or None, stated) if stated else self.last_counts
        self.has_reply_counts |= bool(usage.get("input_tokens"))
        self.counted.update(_amounts(usage))
        return usage

    def _is_new_call(self, event: JsonObject) -> bool:
        """A call that is still open is the same call: one record asks for it, and another starts it."""
        open_call = self.session.open_calls.get(event["correlation_id"]) if event["correlation_id"] else None
        if open_call and open_call["tool"] == event["data"]["tool"]:
            return False
        if not event["correlation_id"]:
            self.unnamed += 1
            event["correlation_id"] = f"call-{self.unnamed}"
        if not self.runtime.logs_results:
            event["data"]["result_logged"] = False
        self.asked = [*(self.asked[-100:] if self.is_asking else ()), event["correlation_id"]]
        self.answered.discard(event["correlation_id"])
        return True

    def _joins(self, event: JsonObject) -> bool:
        """Give a result its call's id: its own, or else that of the first call that waits. False for a repeat."""
        calls, data = self.session.open_calls, event["data"]
        own = event["correlation_id"] or as_text(data.get("extra", {}).get("id"))
        if own in calls or own in self.answered:
            event["correlation_id"] = own
            return own in calls
        waiting = [call for call in self.asked if call in calls] or list(filter(None, calls))[::-1]
        waiting = [call for call in waiting if call.startswith("call-") or not event["correlation_id"]]
        named = (call for call in waiting if data.get("tool") in (None, calls[call]["tool"]))
        event["correlation_id"] = next(named, event["correlation_id"])
        return True


def _amounts(usage: JsonObject) -> JsonObject:
    return chat.amounts_of(usage) | {"cost": chat.count(usage.get("cost")) or 0}


def _only_model(total: JsonObject) -> str | None:
    models = list(chat.as_dict(total.get("models")))
    return models[0] if len(models) == 1 else None


def _same_counts(one: JsonObject, other: JsonObject) -> bool:
    return all(one.get(side) == other.get(side) for side in _SIDES)


def _edits(call: JsonObject) -> list[Edit]:
    """What a call does to a file, whatever its runtime names the arguments."""
    tool, found = call["tool"].lower(), _FIELDS.of(call["args"])
    parts = [_FIELDS.of(part) for part in chat.objects(call["args"].get("edits"))] or [found]
    hunks = [{"old_string": part.get("old"), "new_string": part.get("new")} for part in parts if part.key("new", str)]
    standard = {"file_path": found.get("path"), "content": found.get("text"), "edits": hunks}
    if tool == "apply_patch":
        return edits_of(tool, {"patch": next(iter(call["args"].values()), None)})
    return edits_of("Write", standard) if tool in _WRITERS else edits_of("Edit", standard) if hunks else []
