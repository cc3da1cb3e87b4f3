"""Handles what all agents' logs share: calls that edit files, bookkeeping records, and an inferred ending."""

from collections.abc import Iterable

from runs.core.events.types import REWOUND
from runs.core.fold.rewinds import REACH
from runs.core.json.values import Json, JsonObject, as_text, fingerprint
from runs.core.masking.excerpts import Excerpt
from runs.core.text import clip, text_of
from runs.formats import Item, Items, Source
from runs.formats.readers.agents.edits import Edit, edits_of
from runs.formats.readers.agents.file_state import FileState
from runs.formats.shared import chat, finding, inferred_end

_Place = tuple[str | None, str | None]  # In the conversation: the ids of its last event, and of its last turn.

_PLANS = {"TodoWrite": "todos", "update_plan": "plan"}  # Tools whose argument of that name is the agent's plan.
_MAX_DEFERRED = 20


class Session:
    """One run. Its reader calls `at` for each record, and then emits the record's events."""

    def __init__(self, source: Source, run: str | None, *, retold: bool = False, is_saved: bool = False) -> None:
        """A conversation that `is_saved` has ended wherever it stops, unless a call is open. A live one may go on."""
        self.source, self.run, self.retold, self.is_saved = source, run, retold, is_saved
        self.files = FileState()
        self.open_calls: dict[str | None, JsonObject] = {}
        self.deferred: list[JsonObject] = []
        self.ending: JsonObject | None = None
        self.key = ""
        self.time: str | None = None
        self.count = 0
        self._place: _Place = (None, None)
        self._before: _Place = self._place
        self._places: dict[str, tuple[_Place, _Place]] = {}  # Before and after each record, by its key.

    def at(self, key: str, time: Json = None) -> None:
        self._places[self.key] = self._places.get(self.key, (self._before,))[0], self._place
        if len(self._places) > 2 * REACH:
            self._places = dict(list(self._places.items())[-REACH:])
        self._before = self._place
        self.key, self.time, self.count = key, self.source.time(time) if time else None, 0

    def rewind(self, key: str) -> Items:
        """Abandon the earlier record that `at` named `key`, and all after it. An unknown key does nothing."""
        if key in self._places:
            yield from self._go_back(self._places[key][0])

    def follow(self, parent_key: str | None) -> Items:
        """Go on from a record of a tree, or with None from its root. That is a rewind unless it is the latest turn."""
        if parent_key is None or parent_key in self._places:
            yield from self._go_back((None, None) if parent_key is None else self._places[parent_key][1])

    def _go_back(self, place: _Place) -> Items:
        if place[1] != self._place[1]:
            event = {"id": f"{self.key}:rewound", "type": REWOUND, "data": {"to": place[0]}}
            self._place = self._before = (f"{self.key}:rewound", place[1])
            yield Item(chat.with_fields(event, time=self.time), self.run, self.source.line, self.retold)

    def start(
        self, name: str | None, metadata: JsonObject, parent: str | None = None, digest: str = "", is_fork: bool = False
    ) -> Items:
        """Emit `run.started`. A run with no id is named after this event, so `digest` makes it unique."""
        about = {"name": name, "parent_run": parent, "forked": is_fork or None, "metadata": chat.rest(metadata)}
        event = chat.with_fields({"type": "run.started", "data": chat.rest(about)}, id=f"start{digest}", time=self.time)
        if self.files.folder is not None:  # Start with an empty `/files`, so that the first file written is a diff too.
            event["change"] = {"merge": {"files": {}}}
        yield Item(event, self.run, self.source.line, retold=True)

    def emit(self, events: Iterable[JsonObject], actor: str | None = None, edits: list[Edit] | None = None) -> Items:
        """Emit a record's events. `edits` is what its result did to files, where the call's arguments say less."""
        for event in events:
            if not event["data"] and event["type"] == "model.responded":
                continue  # The reply is nothing but the calls that follow it.
            is_turn = _is_turn(event)
            if is_turn:
                yield from self.resume()
            if event["type"] == "tool.called":
                self.open_calls[event.get("correlation_id")] = event["data"]
            parts = self._close_call(event, edits) if event["type"] == "tool.result" else [event]
            yield from (self._item(part, actor) for part in parts)
            if is_turn and (_is_answer(event) or (self.is_saved and not self.open_calls)):
                self.ending = inferred_end.inferred("run.completed", self.key, self.time)

    def emit_usage(self, model: Json, usage: JsonObject, extra: JsonObject | None = None) -> Items:
        """Emit tokens or a cost that belong to no one reply."""
        if usage:
            yield from self.emit([chat.new_event("model.responded", {"model": model, "usage": usage}, extra or {})])

    def emit_total(self, model: Json, usage: JsonObject) -> Items:
        """Emit the sum of several calls, which must not be priced as one."""
        if usage:
            data = {"model": model, "usage": usage, "is_total": True}
            yield from self.emit([chat.new_event("model.responded", data, {})])

    def emit_usage_gap(self, missing: JsonObject, model: str | None = None) -> Items:
        """Emit the usage that a total holds beyond the replies that were counted one by one."""
        return self.emit_total(model or "rest of the total", chat.gained(missing))

    def emit_raw(self, kind: str, record: Json, title: Json = None) -> Items:
        """Keep a record that has no event of ours."""
        data = chat.rest(record) if isinstance(record, dict) else {"value": record}
        yield self._item({"type": kind, "data": chat.rest({"title": title, "record": data})}, None)

    def defer(self, record: JsonObject) -> Items:
        """Keep bookkeeping on the next event, under `data.preceded_by`, and not as a row of its own."""
        self.deferred.append(record)
        if len(self.deferred) >= _MAX_DEFERRED:
            yield self._bookkeeping()

    def edit(self, event: JsonObject, edits: list[Edit]) -> list[JsonObject]:
        """The event with the edits as its change, after one that shows the files as they were."""
        before, change = self.files.apply(edits)
        shown = {"type": "state.changed", "data": {"label": "the text before the edit"}, "change": before}
        shown = chat.with_fields(shown, parent_id=event.get("correlation_id"))
        return [*([shown] if before else []), chat.with_fields(event, change=change)]

    def infer_end(self, kind: str, **data: Json) -> Items:
        """Set the inferred ending, which is emitted if no turn follows."""
        yield from self.resume()
        self.ending = inferred_end.inferred(kind, self.key, self.time, **chat.rest(data))

    def resume(self) -> Items:
        if self.ending and not self.ending["id"].startswith(f"{self.key}:"):  # No file ends inside a record.
            yield from inferred_end.resume_after(self.ending, self.run, self.source.line)
        self.ending = None

    def end(self) -> Items:
        if self.deferred:
            self.key += ":last"
            yield self._bookkeeping()
        if self.ending:
            yield Item(self.ending, self.run, self.source.line, retold=True)

    def _bookkeeping(self) -> Item:
        kinds = dict.fromkeys(as_text(record.get("subtype") or record.get("type")) for record in self.deferred)
        return self._item({"type": "bookkeeping", "data": {"title": ", ".join(filter(None, kinds))}}, None)

    def _close_call(self, event: JsonObject, edits: list[Edit] | None) -> list[JsonObject]:
        data, call_id = event["data"], event.get("correlation_id")
        call = self.open_calls.pop(call_id if call_id in self.open_calls else None, None)
        if call:
            data.setdefault("tool", call["tool"])
        if not data["ok"]:
            return [event]
        tool, args = (call["tool"], call["args"]) if call else ("", {})
        if (plan := _PLANS.get(tool)) and isinstance(args.get(plan), list):
            return [{**event, "change": {"merge": {plan: args[plan]}}}]
        return self.edit(event, edits or edits_of(tool, args))

    def _item(self, event: JsonObject, actor: str | None) -> Item:
        if self.deferred:
            event["data"]["preceded_by"], self.deferred = self.deferred, []
        event = chat.with_fields(event, id=f"{self.key}:{self.count}", time=self.time, actor=actor)
        self.count += 1
        self._place = event["id"], event["id"] if _is_turn(event) else self._place[1]
        return Item(event, self.run, self.source.line, self.retold)


def run_name(content: Json) -> Excerpt | None:
    """A name for a run, from what it was asked to do."""
    return Excerpt(content, lambda whole: clip(text_of(whole).strip(), 80), "content") or None


def name_and_digest(messages: list[Json]) -> tuple[Excerpt | None, str]:
    """A conversation's name, and a fingerprint of its start that goes past the system prompt, which many share."""
    flat = [chat.flatten(message) for message in messages[:20]]
    roles = [chat.role_of(finding.message_in(message)) for message in flat]
    is_plain = all(map(chat.role_of, flat[:1]))  # Else a header comes first, which many may share too.
    first = next((at for at, role in enumerate(roles) if role not in finding.ROLES[:2] and (role or is_plain)), 0)
    asked: JsonObject = next((message for message in flat if chat.role_of(message) == "user"), {})
    return run_name(asked.get("content")), fingerprint(flat[: first + 1])[:10]


def _is_turn(event: JsonObject) -> bool:
    if event["type"] == "message":
        return as_text(event["data"].get("role")) in ("user", "assistant")
    return event["type"] in ("tool.called", "tool.result", "reasoning") or _is_answer(event)


def _is_answer(event: JsonObject) -> bool:
    data = event["data"]
    return bool(data.get("content")) and (event["type"] == "model.responded" or data.get("role") == "assistant")
