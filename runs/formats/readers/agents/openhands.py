"""Reads OpenHands: the actions and observations of a saved trajectory, or the events of its SDK."""

from collections.abc import Iterable

from runs.core.json.values import Json, JsonObject, as_text, fingerprint
from runs.formats import Items, Source
from runs.formats.readers.agents.edits import Edit
from runs.formats.readers.agents.session import Session, run_name
from runs.formats.shared import chat

NAME = "openhands"
TITLE = "OpenHands"
KEYS = ("tool_call_metadata", "llm_message")

_TOOLS = ("run", "run_ipython", "read", "write", "edit", "browse", "browse_interactive", "call_tool_mcp", "delegate")
_RESULTS = (*_TOOLS, "mcp", "error", "user_rejected")
_LISTS = ("history", "trajectory", "events", "items")
_ENVELOPE = ("id", "timestamp", "source")
_OWN_KEYS = ("source", "llm_message", "tool_call_id", "tool_name", "action_id")
_STATES = {
    "finished": "run.completed",
    "error": "run.failed",
    "rejected": "run.failed",
    **dict.fromkeys(("awaiting_user_input", "awaiting_user_confirmation", "paused", "stopped"), "run.interrupted"),
}


def sniff(source: Source) -> int:
    first = chat.as_dict(source.head[0].value) if source.head else {}
    events = chat.objects(_listed(first))[:20] or chat.objects([row.value for row in source.head])
    # Many logs have an `action` and its `args`, so it takes the envelope or an observation to be sure.
    has_envelope = all("id" in event and any(key in event for key in _OWN_KEYS) for event in events)
    is_certain = has_envelope or any(_is_observation(it) and "content" in it for it in events)
    return 84 if events and is_certain and all(map(_is_event, events)) else 0


def _is_event(record: JsonObject) -> bool:
    is_sdk = as_text(record.get("kind")).endswith(("Event", "Observation", "Condensation"))
    return is_sdk or ("action" in record and "args" in record) or _is_observation(record)


def _is_observation(record: JsonObject) -> bool:
    return "observation" in record and "extras" in record


def _listed(record: Json) -> list[Json]:
    """The events inside an evaluation's output line, or a reply of the server."""
    lists = (chat.as_dict(record).get(key) for key in _LISTS)
    listed = next((found for found in lists if isinstance(found, list)), [])
    # Older evaluations list each action with its observation, as a pair.
    return [event for item in listed for event in (item if isinstance(item, list) else [item])]


def read(source: Source) -> Items:
    if not (source.head and _listed(source.head[0].value)):
        yield from _run(source, (row.value for row in source.rows()), [row.value for row in source.head], {})
        return
    for _, record in source.rows():
        events = _listed(record)
        yield from _run(source, events, events[:20], chat.rest(record, *_LISTS))


def _run(source: Source, records: Iterable[Json], head: list[Json], details: JsonObject) -> Items:
    task, digest = as_text(details.get("instance_id")), fingerprint(head[:1])[:10]
    session = Session(source, f"{task or NAME}-{digest}", retold=True)
    conversation = _Conversation(session)
    session.files.folder = ""
    asked = [record for record in chat.objects(head) if record.get("source") == "user"]
    words = (chat.as_dict(record.get("args") or record.get("llm_message")).get("content") for record in asked)
    session.at("", chat.as_dict(head[0]).get("timestamp") if head else None)
    yield from session.start(task or next(filter(None, map(run_name, words)), None), details)
    for position, record in enumerate(records):
        fields = chat.as_dict(record)
        session.at(f"#{position}", fields.get("timestamp"))
        if "kind" in fields:
            yield from conversation.sdk_event(fields)
        elif "action" in fields:
            yield from conversation.action(fields)
        else:
            yield from conversation.observation(fields) if fields else session.emit_raw("openhands.unknown", record)
    yield from session.end()


class _Conversation:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.calls: dict[str, str] = {}  # The id of each open call, by its action's.
        self.unnumbered: list[str] = []  # Those whose actions have no id.
        self.last_response = ""
        self.counted = chat.amounts_of({})

    def action(self, record: JsonObject) -> Items:
        session, kind, args = self.session, as_text(record["action"]), chat.as_dict(record.get("args"))
        metadata = chat.as_dict(record.get("tool_call_metadata"))
        asked = chat.events_of(metadata.get("model_response"))
        extra = chat.rest(record, *_ENVELOPE, "action", "args", "message", "tool_call_metadata")
        # Each of a reply's calls repeats the whole reply.
        response = fingerprint(metadata.get("model_response"))
        yield from self._count(asked[:1] if response != self.last_response else [], record.get("llm_metrics"))
        self.last_response = response
        if kind in ("message", "system"):
            role = "system" if kind == "system" else "user" if record.get("source") == "user" else "assistant"
            yield from session.emit([chat.text_event(role, args.get("content"), extra | chat.rest(args, "content"))])
        elif kind == "finish":
            yield from session.emit_raw("openhands.finish", extra | args, record.get("message"))
            yield from session.infer_end("run.completed", result=args.get("final_thought") or args.get("outputs"))
        elif metadata or kind in _TOOLS:
            action_id = as_text(record.get("id"))
            call_id = as_text(metadata.get("tool_call_id")) or action_id or session.key
            if action_id:
                self.calls[action_id] = call_id
            else:
                self.unnumbered.append(call_id)
            call = next((event for event in asked[1:] if event["correlation_id"] == call_id), None)
            if call:
                known = [*call["data"]["args"].values(), asked[0]["data"].get("content")]
                extra |= {key: value for key, value in chat.rest(args).items() if value not in known}
            call = call or chat.call(call_id, metadata.get("function_name") or kind, args)
            yield from session.emit([chat.add_extra(call, extra)])
        else:
            yield from session.emit_raw(f"openhands.{kind[:60]}", extra | args, record.get("message"))

    def _close(self, record: JsonObject, kind: str) -> str | None:
        """The call that an observation answers: its cause, else the one that it names, else the latest."""
        if call_id := self.calls.pop(as_text(record.get("cause")), None):
            return call_id
        named = as_text(chat.as_dict(record.get("tool_call_metadata")).get("tool_call_id"))
        if named in self.unnumbered:
            self.unnumbered.remove(named)
            return named
        return self.unnumbered.pop() if self.unnumbered and kind in _RESULTS else None

    def _count(self, replies: list[JsonObject], metrics: Json) -> Items:
        """Emit replies and usage. Only a reply with calls has its own; the others show in the running totals."""
        yield from self.session.emit(replies)
        totals = chat.amounts_of(chat.usage_of(chat.as_dict(metrics).get("accumulated_token_usage")) or {})
        stated = [chat.amounts_of(reply["data"].get("usage", {})) for reply in replies]
        missing = {}
        for key, earlier in self.counted.items():
            counted = earlier + sum(each[key] for each in stated)
            missing[key], self.counted[key] = totals[key] - counted, max(totals[key], counted)
        yield from self.session.emit_usage_gap(missing)

    def observation(self, record: JsonObject) -> Items:
        session, kind, extras = self.session, as_text(record.get("observation")), chat.as_dict(record.get("extras"))
        if kind == "null":
            yield from session.defer(chat.rest(record))
        elif call_id := self._close(record, kind):
            yield from self._result(call_id, kind, record, extras)
        elif kind == "agent_state_changed":
            state = as_text(extras.get("agent_state"))
            event = {"type": "state.changed", "data": {"label": "agent"}, "change": {"merge": {"agent_state": state}}}
            yield from session.emit([chat.add_extra(event, chat.rest(extras, "agent_state"))])
            yield from self._state(state, as_text(extras.get("reason")))
        elif kind == "error":
            yield from session.emit([chat.new_event("error", {"message": record.get("content")}, extras)])
        else:
            yield from session.emit_raw(f"openhands.{kind[:60] or 'unknown'}", record, record.get("message"))

    def _state(self, state: str, reason: str) -> Items:
        session, kind, words = self.session, _STATES.get(state), reason or state.replace("_", " ").capitalize()
        ended = session.ending["type"] if session.ending else None
        if kind is None:
            yield from session.resume()
        elif kind == "run.failed":
            yield from session.infer_end(kind, error=words)
        elif kind != ended and not (state == "stopped" and ended):
            yield from session.infer_end(kind, reason=words)

    def _result(self, call_id: str, kind: str, record: JsonObject, extras: JsonObject) -> Items:
        code = chat.number(chat.as_dict(extras.get("metadata")).get("exit_code", extras.get("exit_code")))
        output = record.get("content")
        # -1 means that the command is still running, as a server is meant to.
        failed = kind == "error" or code not in (None, 0, -1) or as_text(output).startswith("ERROR:")
        event = chat.result(call_id, output, ok=not failed, rejected=kind == "user_rejected", exit_code=code)
        extra = chat.rest(extras, "old_content", "new_content") | chat.rest({"message": record.get("message")})
        yield from self.session.emit([chat.add_extra(event, extra)], edits=_edits(extras))

    def sdk_event(self, record: JsonObject) -> Items:
        session, kind = self.session, as_text(record["kind"])
        call_id = record.get("tool_call_id") or self.calls.pop(as_text(record.get("action_id")), None)
        seen, events, edits = chat.as_dict(record.get("observation")), [], []
        if kind == "MessageEvent":
            events = chat.events_of(record.get("llm_message"))
        elif kind == "SystemPromptEvent":
            events = chat.events_of({"role": "system", "content": [record.get("system_prompt")]})
        elif kind == "ActionEvent":
            thought = record.get("thought")
            events = chat.events_of({"role": "assistant", "content": thought}) if thought else []
            args = chat.as_dict(record.get("tool_call")).get("arguments") or record.get("action")
            call_id = self.calls[as_text(record.get("id"))] = as_text(call_id or record.get("id"))
            events.append(chat.call(call_id, record.get("tool_name"), args))
        elif call_id:
            output = chat.plain(seen.get("content")) or record.get("error") or record.get("rejection_reason")
            failed = not seen or seen.get("is_error") or chat.number(seen.get("exit_code")) not in (None, 0, -1)
            event = chat.result(call_id, output, ok=not failed, rejected=kind == "UserRejectObservation")
            events = [chat.add_extra(event, chat.rest(seen, "content", "old_content", "new_content"))]
            edits = _edits(seen)
        if events:
            used = ("llm_message", "system_prompt", "thought", "tool_call", "action", "observation", "error")
            chat.add_extra(events[-1], chat.rest(record, "timestamp", "source", "tool_name", "tool_call_id", *used))
        yield from session.emit(events, edits=edits) if events else session.emit_raw(f"openhands.{kind[:60]}", record)
        if kind == "ObservationEvent" and record.get("tool_name") == "finish":
            yield from session.infer_end("run.completed")
        elif kind == "ConversationErrorEvent":
            yield from session.infer_end("run.failed", error=record.get("detail"))


def _edits(report: JsonObject) -> list[Edit]:
    path, old, new = report.get("path"), report.get("old_content"), report.get("new_content")
    return [Edit(as_text(path), before=as_text(old) or None, after=new)] if path and isinstance(new, str) else []
