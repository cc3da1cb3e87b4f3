"""Reads a `RunState` that the OpenAI Agents SDK saved. It has no times, and repeats its items under several keys."""

from collections import Counter
from collections.abc import Iterator

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, as_text, fingerprint
from runs.formats import Item, Items, Source
from runs.formats.shared import chat, inferred_end
from runs.formats.shared.chat import add_extra, as_dict, objects, parsed, rest

NAME = "openai-agents-state"
TITLE = "OpenAI Agents SDK RunState"

# Keys that the checkpoint leaves out: what the events hold already, and the SDK's own copies of that.
_USED = ("original_input", "model_responses", "generated_items", "session_items", "last_model_response", "context")
_APPROVAL_ITEMS = ("tool_approval_item", "mcp_approval_request_item")


def sniff(source: Source) -> int:
    return 94 if any(_is_state(row.value) for row in source.head) else 0


def read(source: Source) -> Items:
    for line, state in source.rows():
        if not _is_state(state):
            yield Item({"type": "record", "data": {"record": state}}, None, line)
            continue
        # Not the run of the trace itself, or the two would count each call twice.
        trace = as_text(as_dict(state.get("trace")).get("id"))
        run = f"{trace}-state" if trace else None
        saved = RunState(state)
        yield Item(saved.start_event(), run, line, retold=True)
        for turn in range(1, len(saved.responses) + (not saved.waiting_for)):
            yield from inferred_end.resume_after(_pause(turn), run, line)
        for event in saved.events():
            yield Item(event, run, line, retold=True)


def _is_state(value: Json) -> bool:
    return isinstance(value, dict) and "$schemaVersion" in value and "generated_items" in value


def _pause(turn: int, **data: Json) -> JsonObject:
    return {"id": f"paused:{turn}", "type": "run.interrupted", "data": data}


class RunState:
    def __init__(self, state: JsonObject) -> None:
        self.state = state
        self.context = as_dict(state.get("context"))
        self.responses = objects(state.get("model_responses"))
        # A handoff's input filter may cut `generated_items` short.
        self.items = max(objects(state.get("generated_items")), objects(state.get("session_items")), key=len)
        self.step = as_dict(state.get("current_step"))
        self.waiting_for = objects(as_dict(self.step.get("data")).get("interruptions"))
        self._counts: Counter[str] = Counter()
        self._tools: dict[str, str] = {}
        self._answer: Json = None

    def start_event(self) -> JsonObject:
        trace = as_dict(self.state.get("trace"))
        name = trace.get("workflow_name") or _agent(next(iter(self.items), {})) or _agent(self.state, "current_agent")
        data = rest({"name": name, "metadata": trace.get("metadata")})
        # With no trace, the run's id is made from this event, so it must differ between saved runs.
        extra = {"start_sha256": fingerprint([self.state.get("original_input"), self.responses[:1]])}
        return chat.new_event("run.started", data, extra) | {"id": "started"}

    def events(self) -> Iterator[JsonObject]:
        given = self.state.get("original_input")
        for message in objects(given) or [{"role": "user", "content": given}]:
            for event in chat.events_of(message):
                yield self._with_id(event, "input")
        yield from self._turns()
        yield self._checkpoint()
        if self.waiting_for:
            tools = ", ".join(_tool(item) for item in self.waiting_for)
            yield _pause(len(self.responses), reason=f"Waiting for approval of {tools}")
        elif self.step.get("type") == "next_step_final_output" or (not self.step and self._answer):
            result = self.step.get("output", self._answer)
            yield {"id": f"ended:{len(self.responses)}", "type": "run.completed", "data": {"result": result}}

    def _turns(self) -> Iterator[JsonObject]:
        """Each model response, then the items that came of it."""
        outputs = [{_identity(raw) for raw in objects(response.get("output"))} for response in self.responses]
        emitted = 0
        for item in self.items:
            if item.get("type") in _APPROVAL_ITEMS:
                continue
            identity = _identity(as_dict(item.get("raw_item")))
            if not emitted or identity not in outputs[emitted - 1]:
                turn = next((at + 1 for at in range(emitted, len(outputs)) if identity in outputs[at]), emitted)
                yield from (self._response(response, _agent(item)) for response in self.responses[emitted:turn])
                emitted = turn
            is_reply = item.get("type") == "message_output_item" and emitted and identity in outputs[emitted - 1]
            if emitted:
                outputs[emitted - 1].discard(identity)
            if not is_reply:
                yield from (self._with_id(event | {"actor": _agent(item)}) for event in self._item(item))
        for response in self.responses[emitted:]:
            yield self._response(response, _agent(self.state, "current_agent"))

    def _response(self, response: JsonObject, agent: str | None) -> JsonObject:
        output = objects(response.get("output"))
        replies = [raw for raw in output if raw.get("type") == "message"]
        content = chat.plain([part for raw in replies for part in objects(raw.get("content"))])
        self._answer = None if any("call_id" in raw for raw in output) else content
        model = next((name for raw in output if (name := as_dict(raw.get("provider_data")).get("model"))), None)
        data = rest({"model": model, "content": content, "usage": chat.usage_of(response.get("usage"))})
        extra = rest(response, "usage", "output") | rest({"messages": [rest(raw, "content") for raw in replies]})
        return self._with_id(add_extra({"type": "model.responded", "actor": agent, "data": data}, extra))

    def _item(self, item: JsonObject) -> list[JsonObject]:
        kind, raw = as_text(item.get("type")), as_dict(item.get("raw_item"))
        extra = rest(item, "type", "raw_item", "agent", "tool_name", "output")
        call_id = as_text(raw.get("call_id"))
        if kind.startswith("handoff_"):
            name = f"{_agent(item, 'source_agent')} → {_agent(item, 'target_agent')}"
            ended = {"type": "step.finished", "data": {"name": name, "ok": True}}
            asked = {"type": "step.started", "data": {"name": raw.get("name")}}
            return [add_extra((asked if kind == "handoff_call_item" else ended) | {"correlation_id": call_id}, {**raw})]
        if kind == "tool_call_output_item":
            output = parsed(item["output"] if "output" in item else chat.plain(raw.get("output")))
            rejected = chat.looks_rejected(output) or self._is_rejected(call_id, output)
            event = chat.result(call_id, output, ok=not chat.looks_failed(output), rejected=rejected)
            return [add_extra(event, extra | rest(raw, "type", "call_id", "output"))]
        self._tools[call_id] = _tool(item)
        events = chat.events_of(raw) or [{"type": kind or "item", "data": {"item": raw}}]
        return [add_extra(events[0], extra), *events[1:]]

    def _is_rejected(self, call_id: str, output: Json) -> bool:
        decisions = [(tool, as_dict(decision)) for tool, decision in as_dict(self.context.get("approvals")).items()]
        for entry in objects(self.context.get("function_tool_approvals")):
            decisions.append((as_text(entry.get("tool_key")), as_dict(entry.get("decision"))))
        for tool, decision in decisions:
            rejected = decision.get("rejected")
            is_named = isinstance(rejected, list) and call_id in rejected
            # "Always reject" does not say since when, so only its own message marks a call.
            is_always = rejected is True and tool == self._tools.get(call_id)
            if is_named or (is_always and output and as_text(output) in as_text(decision)):
                return True
        return False

    def _checkpoint(self) -> JsonObject:
        """A checkpoint whose state is the application's context. The other saved fields go in `extra`."""
        done = {normalise_key(key) for key in _USED}
        extra = {key: value for key, value in rest(self.state).items() if normalise_key(key) not in done}
        extra["context"] = rest(self.context, "context")
        event = {"id": f"saved:{fingerprint(self.state)[:16]}", "type": "checkpoint", "data": {"label": "Saved state"}}
        if self.context.get("context") is not None:
            event["change"] = {"snapshot": self.context["context"]}
        return add_extra(event, extra)

    def _with_id(self, event: JsonObject, prefix: str = "item") -> JsonObject:
        key = f"{prefix}:{event['type']}:{event.get('correlation_id') or ''}"
        self._counts[key] += 1
        return event | {"id": f"{key}:{self._counts[key]}"}


def _identity(raw: JsonObject) -> str:
    """A fingerprint of an item, since item ids may all be `__fake_id__`."""
    return fingerprint([raw.get(key) for key in ("type", "call_id", "id", "content")])


def _agent(holder: JsonObject, key: str = "agent") -> str | None:
    return as_text(as_dict(holder.get(key)).get("name")) or None


def _tool(item: JsonObject) -> str:
    return as_text(item.get("tool_name") or as_dict(item.get("raw_item")).get("name"))
