"""Reads Claude Code: a session's transcript, a sub-agent's, or the output of `--output-format stream-json`."""

import re
from collections import deque
from itertools import islice

from runs.core.events.run_ids import to_run_id
from runs.core.json.values import Json, JsonObject, as_text, fingerprint, same
from runs.core.masking.excerpts import Excerpt
from runs.core.text import text_of
from runs.formats import Items, Problem, Source
from runs.formats.readers.agents.claude_lineage import Branches, Queue, ancestry, author_of, session_of
from runs.formats.readers.agents.edits import Edit, edits_of
from runs.formats.readers.agents.session import Session, run_name
from runs.formats.shared import chat

NAME = "claude-code"
TITLE = "Claude Code"

# Every line repeats these. They are kept where they change.
_SETTING = ("cwd", "sessionId", "session_id", "version", "gitBranch", "userType", "entrypoint", "slug", "isSidechain")
_BOOKKEEPING = (
    *("file-history-snapshot", "progress", "queue-operation", "permission-mode", "mode", "last-prompt"),
    *("hook_success", "stop_hook_summary", "turn_duration", "stream_event"),
)
_REJECTED = re.compile(
    r"(?:Error: |<tool_use_error>)?(?:Claude requested permissions|This (?:Bash )?command .*requires? approval"
    r"|Permission (?:to use|for this \w+) .*denied|The user doesn't want|.{0,300} was blocked\. For security"
    r"|(?:Hook )?PreToolUse:\S+ (?:hook (?:error|blocking)|denied)|(?:\S+ operation b|B)locked by hook"
    r"|Execution stopped by (?:PreToolUse )?hook|Foldline did not allow this call)"
)
_INJECTED = ("<command-", "<local-command-", "<bash-", "<task-notification", "Caveat: The messages below")
_INTERRUPTED = "[Request interrupted by user"
_LOOK_AHEAD = 200
_UNIQUE_ID = 24  # Characters.


def sniff(source: Source) -> int:
    head = chat.objects([row.value for row in source.head])
    turns = [record for record in head if record.get("type") in ("user", "assistant")]
    if turns and not any(map(_is_message, turns)):
        return 0  # Other programs put their own kind of message in the same envelope.
    for record in head:
        is_transcript = _is_message(record) or all(key in record for key in ("sessionId", "type", "parentUuid"))
        is_stream = "session_id" in record and (record.get("subtype") == "init" or "total_cost_usd" in record)
        is_stream = is_stream and record.get("type") in ("system", "result")
        if is_transcript or is_stream or "leafUuid" in record or "isSnapshotUpdate" in record:
            return 88
    return 0


def read(source: Source) -> Items:
    head = chat.objects([row.value for row in islice(source.rows(), _LOOK_AHEAD)])
    first = next(filter(session_of, head), None) or next(filter(_is_message, head), None)
    if first is None:
        raise Problem("empty_file", "No line names a session: the transcript has not begun. Import it later.", line=1)
    parent = session_of(first) if first.get("isSidechain") and first.get("agentId") else None
    run = _child(parent, first["agentId"]) if parent else session_of(first) or f"{NAME}-{fingerprint(first)[:10]}"
    *origins, run = (not parent and ancestry(source)) or [run]
    session = Session(source, run, retold=True)
    session.files.folder = next((as_text(record["cwd"]) for record in head if record.get("cwd")), "")
    session.at("", first.get("timestamp"))
    setting = {key: first.get(key) for key in _SETTING}
    name = next(filter(None, map(_prompt_in, head)), None)
    yield from session.start(name, setting, origins[-1] if origins else parent, is_fork=bool(origins))
    transcript = _Transcript(session, setting, origins, is_child=bool(parent))
    for position, (_, record) in enumerate(source.rows()):
        yield from transcript.convert(record, position)
    yield from session.end()


def _is_message(record: JsonObject) -> bool:
    message = chat.as_dict(record.get("message"))
    return record.get("type") in ("user", "assistant") and "content" in message and bool(chat.role_of(message))


def _child(session: str, agent: Json) -> str:
    return f"{session}:agent-{as_text(agent)}"


def _prompt_in(record: JsonObject) -> str | None:
    content = chat.plain(chat.as_dict(record.get("message")).get("content"))
    is_typed = record.get("type") == "user" and isinstance(content, str) and not _is_injected(record, content)
    return run_name(content) if is_typed else None


def _is_prompt(record: JsonObject) -> bool:
    """Whether a row begins a turn: typed words, or a command that stands for some."""
    content = record["message"]["content"] if _is_message(record) and record["type"] == "user" else None
    if not content or any(part.get("type") == "tool_result" for part in chat.objects(content)):
        return False
    text = text_of(content)
    return text.startswith("<command-message>") or not (_is_injected(record, content) or text.startswith(_INTERRUPTED))


def _is_injected(record: JsonObject, content: Json) -> bool:
    return bool(record.get("isMeta") or record.get("isCompactSummary")) or text_of(content).startswith(_INJECTED)


class _Transcript:
    def __init__(self, session: Session, setting: JsonObject, origins: list[str], *, is_child: bool) -> None:
        self.session, self.setting, self.origins, self.is_child = session, setting, origins, is_child
        self.queue, self.branches = Queue(), Branches(session)
        self.seen: dict[str, str] = {}  # The fingerprint of each line's message, or else of the line, by its uuid.
        self.previous = ""
        self.calls: deque[JsonObject] = deque(maxlen=50)
        self.counted: dict[str, dict[str, float]] = {}  # Tokens reported so far, by message.
        self.uncounted: JsonObject | None = None
        self.turn: set[str] = set()  # The main agent's messages since the last result line.
        self.cost = 0.0
        self.stated_costs: dict[str, float] = {}  # The `costUSD` of each message, which all its lines repeat.
        self.counted_costs: dict[str, float] = {}
        self.turn_cost = 0.0  # What has been counted since the last result line.

    def convert(self, record: Json, position: int) -> Items:
        session, digest = self.session, fingerprint(chat.as_dict(record).get("message") or record)[:12]
        uuid = as_text(chat.as_dict(record).get("uuid"))
        if self.seen.get(uuid) == digest:
            return
        key = uuid if uuid and uuid not in self.seen else f"#{position}-{fingerprint(record)[:12]}"
        if uuid:
            self.seen.setdefault(uuid, digest)
        session.at(key, chat.as_dict(record).get("timestamp"))
        if not isinstance(record, dict):
            yield from session.emit_raw("claude.unknown", record)
            return
        extra = self._extra(record)
        self.previous = uuid or self.previous
        actor = "sub-agent" if record.get("isSidechain") and not self.is_child else None
        yield from self.branches.add(record, is_prompt=_is_prompt(record))
        if prompt := self.queue.taken_up(record):
            yield from session.emit([chat.text_event("user", prompt, extra)], actor)
        elif not _is_message(record):
            yield from self._other(record, extra)
        elif record["type"] == "assistant":
            yield from self._reply(record, extra, actor)
        else:
            yield from self._user(record, extra, actor)

    def _extra(self, record: JsonObject) -> JsonObject:
        """The record's extra fields, without those that repeat the record before it."""
        changed = {key: record[key] for key in _SETTING if key in record and record[key] != self.setting.get(key)}
        self.setting |= changed
        follows = ("parentUuid",) if record.get("parentUuid") == self.previous else ()
        return chat.rest(record, "uuid", "timestamp", *follows, *_SETTING) | changed

    def _reply(self, record: JsonObject, extra: JsonObject, actor: str | None) -> Items:
        """Convert one part of a reply. Each part has its own line, and every line has the usage so far."""
        session, (reply, *calls) = self.session, chat.events_of(record["message"])
        data, name = reply["data"], as_text(record["message"].get("id")) or session.key
        extra, parent = chat.rest(extra, "type", "message"), as_text(record.get("parent_tool_use_id")) or None
        if not parent:
            self.turn.add(name)
            self.queue.unanswered.clear()
        calls = [call for call in calls if not self._is_repeat(call)]
        if author_of(record) in self.origins:  # That session has counted it.
            extra |= chat.rest({"copied_usage": data.pop("usage", None)})
            record = {**record, "costUSD": None}
        if record.get("isApiErrorMessage"):
            error = text_of(data.get("content"))
            yield from session.emit([chat.new_event("error", {"message": error}, extra)])
            yield from session.infer_end("run.failed", error=error)
            return
        self.stated_costs[name] = max(self.stated_costs.get(name, 0), chat.count(record.get("costUSD")) or 0)
        earlier, self.uncounted = self.uncounted, None
        # An earlier reply that was broken off while the model was still thinking has not been counted.
        if earlier and earlier["name"] != name and (usage := self._new_usage(earlier["name"], earlier["usage"])):
            yield from session.emit_usage(earlier["model"], usage | self._new_cost(earlier["name"]))
        if data.get("reasoning") and not data.get("content") and not calls:
            self.uncounted = {"name": name, "model": data.get("model"), "usage": data.pop("usage", None)}
            yield from session.emit([chat.add_extra(_thought(data), extra)], actor)
            return
        if usage := self._new_usage(name, data.pop("usage", None)):
            data["usage"] = usage
        events = [reply, *calls] if usage or data.get("content") or data.get("reasoning") or not calls else calls
        cost = self._new_cost(name)
        if cost and events[0] is reply:
            data["usage"], cost = data.get("usage", {}) | cost, {}
        chat.add_extra(events[0], extra)
        yield from session.emit([chat.with_fields(event, parent_id=parent) for event in events], actor)
        # A cost with no reply to carry it comes last, so that the line's other events keep their numbers.
        yield from session.emit_usage(data.get("model"), cost)
        if record["message"].get("stop_reason") == "tool_use":
            session.ending = None

    def _is_repeat(self, event: JsonObject) -> bool:
        """iFlow CLI lists a call again in its later lines. A short id may be reused once its call has ended."""
        call_id, data = event.get("correlation_id") or "", event["data"]
        call = {"id": call_id, "type": event["type"], "tool": data.get("tool"), "args": data.get("args")}
        is_known = call in self.calls and (call_id in self.session.open_calls or len(call_id) >= _UNIQUE_ID)
        self.calls.append(call)
        return is_known

    def _new_usage(self, name: str, usage: JsonObject | None) -> JsonObject | None:
        if not usage:
            return None
        counted, stated = self.counted.get(name, {}), chat.amounts_of(usage)
        if not (added := chat.gained({key: amount - counted.get(key, 0) for key, amount in stated.items()})):
            return None
        self.counted[name] = counted | {key: stated[key] for key in added}
        return {"input_tokens": 0, "output_tokens": 0} | added if counted else usage

    def _new_cost(self, name: str) -> JsonObject:
        added = self.stated_costs[name] - self.counted_costs.get(name, 0)
        self.counted_costs[name], self.turn_cost = self.stated_costs[name], self.turn_cost + added
        return {"cost": added} if added else {}

    def _user(self, record: JsonObject, extra: JsonObject, actor: str | None) -> Items:
        session, events = self.session, chat.events_of(record["message"])
        details = record.get("toolUseResult") or record.get("tool_use_result")
        extra = chat.rest(extra, "type", "message", "toolUseResult", "tool_use_result")
        results = [event for event in events if event["type"] == "tool.result"]
        if not results and (text := text_of(record["message"]["content"]).strip()) in self.queue.unanswered:
            self.queue.unanswered.remove(text)
            yield from session.defer(record)
            return
        edits = self._edits(results[0], chat.as_dict(details)) if len(results) == 1 else []
        for event in events:
            data = event["data"]
            if event["type"] == "message":
                data["role"] = "system" if _is_injected(record, data["content"]) else data["role"]
            elif not data["ok"] and (record.get("toolDenialKind") or _REJECTED.match(text_of(data["error"]))):
                data["rejected"] = True
        if results and (agent := chat.as_dict(details).get("agentId")):
            results[0]["data"]["linked_run"] = to_run_id(_child(author_of(record), agent))
        details = _new_details(details, events[0]["data"], bool(edits))
        chat.add_extra(events[0], extra | chat.rest({"toolUseResult": details}))
        yield from session.emit(events, actor, edits)
        if text_of(events[-1]["data"].get("content")).startswith(_INTERRUPTED):
            yield from session.infer_end("run.interrupted", reason="Interrupted by the user")

    def _edits(self, result: JsonObject, details: JsonObject) -> list[Edit]:
        call = self.session.open_calls.get(result.get("correlation_id"))
        edits = edits_of(call["tool"], call["args"]) if call else []
        for edit in edits[:1]:
            original = details.get("originalFile", details.get("originalFileContents"))
            edit.before = original if isinstance(original, str) and original else None
            if isinstance(details.get("oldString"), str):  # The user may have changed the edit before allowing it.
                edit.hunks = [(details["oldString"], as_text(details.get("newString")))]
            elif edit.after is not None and isinstance(details.get("content"), str):
                edit.after = details["content"]
        return edits

    def _result(self, record: JsonObject, subtype: str) -> Items:
        """End a turn. Only its result line has the full usage: messages are printed before their output is counted."""
        counted = [self.counted.get(name, {}) for name in self.turn]
        total, cost = chat.usage_of(record.get("usage")) or {}, chat.count(record.get("total_cost_usd")) or 0
        stated = chat.amounts_of(total)
        missing = {key: amount - sum(each.get(key, 0) for each in counted) for key, amount in stated.items()}
        missing["cost"] = round((cost - self.cost if cost >= self.cost else cost) - self.turn_cost, 12)
        self.turn, self.cost, self.turn_cost = set(), cost, 0.0
        yield from self.session.emit_usage_gap(missing)
        if record["is_error"] or subtype.startswith("error"):
            yield from self.session.infer_end("run.failed", error=record.get("result") or subtype)
        else:
            yield from self.session.infer_end("run.completed", result=record.get("result"))

    def _other(self, record: JsonObject, extra: JsonObject) -> Items:
        session, kind = self.session, as_text(record.get("type")) or "unknown"
        subtype = as_text(record.get("subtype") or chat.as_dict(record.get("attachment")).get("type"))
        if kind in _BOOKKEEPING or subtype in _BOOKKEEPING:
            kept = chat.with_fields(extra, uuid=record.get("uuid"), timestamp=record.get("timestamp"))
            yield from session.defer(kept)
        elif subtype in ("api_error", "error"):
            error = record.get("error")
            message = chat.as_dict(error).get("message") or Excerpt(error, as_text, "error") or subtype
            yield from session.emit([chat.new_event("error", {"message": message}, extra)])
        elif kind == "result" and "is_error" in record:
            yield from session.emit_raw("claude.result", extra, subtype)
            yield from self._result(record, subtype)
        else:
            title = subtype or next((record[key] for key in ("summary", "customTitle", "aiTitle") if key in record), "")
            yield from session.emit_raw(f"claude.{kind[:60]}", chat.rest(extra, "type"), title)


def _thought(data: JsonObject) -> JsonObject:
    text = "\n".join(as_text(part.get("thinking")) for part in data["reasoning"])
    parts = [chat.rest(part, "thinking") for part in data["reasoning"]]
    return chat.new_event("reasoning", {"text": text}, data.get("extra", {}) | {"parts": parts})


def _new_details(details: Json, data: JsonObject, is_edit: bool) -> Json:
    """A result's details without what the result, the arguments and the state already hold."""
    output = data.get("result", data.get("error"))
    if not isinstance(details, dict):
        return None if same(chat.plain(details), output) or details == f"Error: {output}" else details
    edited = ("originalFile", "originalFileContents", "oldString", "newString", "content", "edits", "structuredPatch")
    left = {key: value for key, value in chat.rest(details, *edited * is_edit).items() if not same(value, output)}
    if details.get("type") == "text" and isinstance(left.get("file"), dict):
        left["file"] = chat.rest(left["file"], "content")
    return left
