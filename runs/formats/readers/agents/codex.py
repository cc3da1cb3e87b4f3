"""Reads Codex rollouts, which hold much of a session twice: as the model's items, and as events for the screen."""

import re
from collections import deque
from itertools import islice

from runs.core import times
from runs.core.json.values import Json, JsonObject, as_text
from runs.core.text import text_of
from runs.formats import Items, Source
from runs.formats.files.any_case import keyed_like, names_in
from runs.formats.readers.agents.edits import Edit, edits_of, from_unified_diff
from runs.formats.readers.agents.session import Session, run_name
from runs.formats.shared import chat

NAME = "codex"
TITLE = "Codex"
KEYS = ("call_id",)

_LINES = ("session_meta", "response_item", "event_msg", "turn_context")
_EARLIEST_META = ("id", "timestamp", "instructions")
_BOOKKEEPING = names_in("turn_context world_state ghost_snapshot task_started item_completed token_count state")
_ROLES = {"user_message": "user", "agent_message": "assistant", "agent_reasoning": "reasoning"}
_INJECTED = re.compile(
    r"\s*(?:<(?:environment_context|user_instructions|turn_aborted|permissions|subagent_notification|skill>)"
    r"|# AGENTS\.md)"
)
BLOCKED = re.compile(r"(?:Command|Tool call) blocked by PreToolUse hook")
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,9})", re.MULTILINE)
_REJECTED = re.compile(r".{0,200}?(?:rejected by user|Rejected\(|(?:command|patch|action was) rejected)")
_FAILED = re.compile(
    r"apply_patch verification failed|failed to |failed in sandbox|\w+ failed:|unsupported call|aborted"
)
_LOOK_AHEAD = 200
_TIME_IN_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}(?=-7)")  # A UUID of version 7 starts with its time.
_PAUSE = 1_000_000  # In microseconds. Copies are written at once, and a model takes longer than this to answer.


def sniff(source: Source) -> int:
    head = chat.objects([row.value for row in source.head])
    if any(record.get("type") in _LINES and isinstance(record.get("payload"), dict) for record in head):
        return 87
    is_earliest = bool(head) and "type" not in head[0] and all(key in head[0] for key in _EARLIEST_META)
    return 87 if is_earliest or any(record.get("record_type") == "state" for record in head) else 0


def read(source: Source) -> Items:
    head = [_unwrap(row.value) for row in islice(source.rows(), _LOOK_AHEAD)]
    # The earliest rollouts have no envelope, and their first line has no type.
    has_meta = bool(head) and head[0][0] in ("session_meta", "unknown")
    meta = head[0][1] if has_meta else {}
    lineage = Lineage(meta, next((payload for kind, payload in head[1:2] if kind == "session_meta"), {}), source.name)
    session = Session(source, lineage.run or None)
    rollout = _Rollout(session, lineage)
    session.files.folder = as_text(meta.get("cwd"))
    for position, (_, record) in enumerate(source.rows()):
        session.at(f"#{position}", chat.as_dict(record).get("timestamp"))
        if not position:
            name = next(filter(None, (_prompt_in(payload) for _, payload in head)), None)
            is_fork = bool(lineage.origin and not lineage.parent)
            yield from session.start(name, chat.rest(meta, "id"), lineage.parent or lineage.origin, is_fork=is_fork)
        if lineage.is_copy:
            lineage.note(chat.as_dict(record).get("ordinal"), _unwrap(record)[1], session.time)
        if position or not has_meta:
            yield from rollout.convert(record)
    yield from session.end()


def _unwrap(record: Json) -> tuple[str, JsonObject]:
    """A line's own type, and its content."""
    if not isinstance(record, dict):
        return "unknown", {"value": record}
    payload = record["payload"] if isinstance(record.get("payload"), dict) else record
    return as_text(payload.get("type") or record.get("type") or record.get("record_type")) or "unknown", payload


def _prompt_in(payload: JsonObject) -> str | None:
    text = text_of(payload.get("content")) if payload.get("role") == "user" else ""
    return None if _INJECTED.match(text) else run_name(text and payload.get("content"))


def _counts(usage: Json) -> JsonObject:
    counts = chat.as_dict(usage)
    return keyed_like(counts, {key: count for key, value in counts.items() if (count := chat.count(value))})


def added_since(earlier: JsonObject, totals: JsonObject) -> JsonObject:
    """What running totals have gained. If they have fallen, they have begun again."""
    before, now = _counts(earlier), _counts(totals)
    before = before if now.get("input_tokens", 0) >= before.get("input_tokens", 0) else {}
    return keyed_like(totals, totals | {key: max(now[key] - before[key], 0) for key in now if key in before})


class Lineage:
    """Where a rollout comes from, and which of its lines are copies of that thread's."""

    def __init__(self, meta: JsonObject, second: JsonObject, file_name: str) -> None:
        """`second` is the `session_meta` that follows the rollout's own, if one does."""
        self.meta, self.run, base = meta, as_text(meta.get("id")), chat.as_dict(meta.get("history_base"))
        spawn = chat.as_dict(chat.as_dict(meta.get("source")).get("subagent")).get("thread_spawn")
        self.parent = as_text(meta.get("parent_thread_id") or chat.as_dict(spawn).get("parent_thread_id"))
        named = (as_text(meta.get("forked_from_id")), as_text(second.get("id")))
        self.origin = next((each for each in named if each not in ("", self.run)), "")
        self.is_copy = bool(self.origin or self.parent) and not base  # With a base, the history stays where it was.
        self.inherits_total = bool(self.origin or self.parent or base)
        self._time, self._is_old_turn = 0, False
        # A rewind in newer releases starts another file, with the same id and none of the earlier lines.
        if f"{self.run}_" in file_name or (base and (base.get("thread_id") == self.run or not self.origin)):
            self.run, self.origin, self.parent = f"{self.run}:{as_text(meta.get('timestamp'))}", self.run, ""

    def note(self, ordinal: Json, payload: JsonObject, time: str | None) -> None:
        """Look for the first line of the thread's own, by the best evidence that this release gives."""
        start, now = self.meta.get("subagent_history_start_ordinal"), times.micros(time) if time else 0
        turn, own = (_TIME_IN_ID.match(as_text(each)) for each in (payload.get("turn_id"), self.meta.get("id")))
        if isinstance(start, int) and isinstance(ordinal, int):
            self.is_copy = ordinal < start
        elif turn and own and turn[0] != own[0]:
            self.is_copy = self._is_old_turn = turn[0] < own[0]
        elif not self._is_old_turn:
            may_be_copied = bool(self.origin) or payload.get("type") != "token_count"
            self.is_copy = may_be_copied and 0 < now < (self._time or now) + _PAUSE
        self._time = max(self._time, now)


class _Rollout:
    def __init__(self, session: Session, lineage: Lineage) -> None:
        self.session, self.lineage = session, lineage
        self.prompts: list[str] = []  # The keys of those that have not been rolled back.
        self.model: Json = None
        self.totals: JsonObject = {}
        self.context: JsonObject = {}
        self.exit_codes: dict[str, Json] = {}
        self.unmatched: deque[tuple[bool, str, str]] = deque(maxlen=50)  # Is an item, role, text.

    def convert(self, record: Json) -> Items:
        session, (kind, payload) = self.session, _unwrap(record)
        is_event = chat.as_dict(record).get("type") == "event_msg"
        if is_event and kind in _ROLES:
            text = as_text(payload.get("message") or payload.get("text"))
            yield from self._add_message(False, _ROLES[kind], [text], text, chat.rest(payload, "message", "text"))
        elif kind == "reasoning":
            texts = [as_text(part.get("text")) for part in chat.objects(payload.get("summary"))]
            yield from self._add_message(True, "reasoning", texts, "\n".join(texts), chat.rest(payload, "summary"))
        elif kind == "message" and (role := chat.role_of(payload)):
            content = chat.plain(payload["content"])
            yield from self._add_message(True, role, [text_of(content)], content, chat.rest(payload, "role", "content"))
        elif not is_event and (events := chat.events_of(payload)):
            yield from session.emit([self._outcome(event) if kind.endswith("_output") else event for event in events])
        elif kind == "token_count" and (usage := self._new_usage(chat.as_dict(payload.get("info")))):
            last = _counts(chat.as_dict(payload.get("info")).get("last_token_usage"))
            is_total = usage["input_tokens"] > last.get("input_tokens", 0) or None  # A count was missed.
            data = chat.rest({"model": self.model, "usage": usage, "is_total": is_total})
            yield from session.emit([chat.new_event("model.responded", data, chat.rest(payload, "type"))])
        else:
            yield from self._other(kind, payload)

    def _add_message(self, is_item: bool, role: str, texts: list[str], content: Json, extra: JsonObject) -> Items:
        """Emit a message once, from the item or from the event that repeats it, whichever comes first."""
        copies = [(not is_item, role, text) for text in dict.fromkeys(texts)]
        if all(copy in self.unmatched for copy in copies):
            for copy in copies:
                self.unmatched.remove(copy)
            extra = extra if isinstance(content, str) else {**extra, "content": content}
            yield from self.session.defer(extra) if chat.rest(extra, "type") else ()
            return
        self.unmatched.extend((is_item, role, text) for text in texts)
        role = "system" if role == "user" and _INJECTED.match(texts[0]) else role
        if role == "user":
            self.prompts.append(self.session.key)
        yield from self.session.emit([chat.text_event(role, content, chat.rest(extra, "type"))])

    def _outcome(self, event: JsonObject) -> JsonObject:
        """Set a result's outcome. There is no error flag: the exit code is in the text, or in JSON inside that."""
        data, call_id = event["data"], event["correlation_id"]
        output, extra = data.get("result", data.get("error")), data.get("extra", {})
        code, wrapper = self.exit_codes.pop(call_id, None), chat.as_dict(output)
        if "output" in wrapper and "metadata" in wrapper:
            output, extra = wrapper["output"], extra | chat.rest(wrapper, "output")
            code = chat.number(chat.as_dict(wrapper["metadata"]).get("exit_code"))
        text = text_of(output)[:2000]
        if code is None and (stated := _EXIT_CODE.search(text.partition("\nOutput:")[0])):
            code = int(stated[1])
        rejected = code is None and bool(_REJECTED.match(text) or BLOCKED.match(text))
        ok = code == 0 if code is not None else data["ok"] and wrapper.get("success") is not False
        ok = ok and not (code is None and _FAILED.match(text))
        return chat.add_extra(chat.result(call_id, output, ok=ok, rejected=rejected, exit_code=code), extra)

    def _new_usage(self, info: JsonObject) -> JsonObject | None:
        """The usage since the last count. Counts are running totals that repeat, and may restart on a resume."""
        totals, last = (_counts(info.get(key)) for key in ("total_token_usage", "last_token_usage"))
        earlier, self.totals = self.totals, totals or self.totals
        if not totals or totals == earlier or self.lineage.is_copy:
            return None
        is_first = bool(last) and (self.lineage.inherits_total or last == totals)
        added, self.lineage.inherits_total = last if is_first else added_since(earlier, totals), False
        return chat.usage_of(added) if any(added.values()) else None

    def _other(self, kind: str, payload: JsonObject) -> Items:
        session, call_id = self.session, as_text(payload.get("call_id"))
        if kind == "turn_context":
            self.model, earlier, self.context = payload.get("model") or self.model, self.context, payload
            changed = {key: value for key, value in payload.items() if value != earlier.get(key)}
            yield from session.defer({"type": kind, **changed}) if changed else ()
        elif edits := self._script_edits(payload):
            event = chat.new_event("state.changed", {"label": "apply_patch"}, payload)
            yield from session.emit(session.edit(event, edits))
        elif kind in _BOOKKEEPING or call_id in session.open_calls:
            if "exit_code" in payload:
                self.exit_codes[call_id] = chat.number(payload["exit_code"])
            yield from session.defer({"type": kind, **chat.rest(payload)})
        elif kind == "error":
            event = chat.new_event("error", {"message": payload.get("message")}, chat.rest(payload, "type", "message"))
            yield from session.emit([event])
            yield from session.infer_end("run.failed", error=payload.get("message"))
        else:
            yield from session.emit_raw(f"codex.{kind[:60]}", chat.rest(payload, "type"), payload.get("reason"))
            if kind == "thread_rolled_back" and (turns := int(chat.count(payload.get("num_turns")) or 0)) > 0:
                self.prompts, dropped = self.prompts[:-turns], self.prompts[-turns:]
                yield from session.rewind(dropped[0]) if dropped else ()
            elif kind == "turn_aborted":
                yield from session.infer_end("run.interrupted", reason=payload.get("reason"))
            elif kind == "task_complete" and (error := payload.get("error")):
                yield from session.infer_end("run.failed", error=chat.message_of(error))
            elif kind == "task_complete" and not session.ending:
                yield from session.infer_end("run.completed")

    def _script_edits(self, payload: JsonObject) -> list[Edit]:
        """The edits of a patch that a script applied. It shows only as an event, and in no call's arguments."""
        report = chat.as_dict(payload.get("item")) or payload
        is_applied = report.get("success") is True or report.get("status") == "completed"
        if not is_applied or any(edits_of(call["tool"], call["args"]) for call in self.session.open_calls.values()):
            return []
        edits = []
        for path, found in chat.as_dict(report.get("changes")).items():
            change = chat.as_dict(found)
            if change.get("type") == "add":
                edits.append(Edit(path, after=as_text(change.get("content"))))
            elif change.get("type") == "delete":
                edits.append(Edit(path, before=as_text(change.get("content")) or None, deletes=True))
            elif change.get("type") == "update":
                edits += from_unified_diff(change.get("unified_diff"), path)
                edits[-1].moves_to = as_text(change.get("move_path")) or None
        return edits
