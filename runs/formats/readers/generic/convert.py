"""Turns the records of one home-grown run into our events, remembering only its open calls and its state."""

from collections.abc import Iterator
from contextlib import suppress

from runs.core.json import changes
from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject
from runs.core.masking.excerpts import Excerpt
from runs.core.problems import Problem
from runs.formats.readers.generic.fields import Fields, is_given, is_scalar, usage_in
from runs.formats.readers.generic.kinds import outcome_of
from runs.formats.shared import chat
from runs.formats.shared.file_records import parse_embedded
from runs.formats.shared.state_patches import StateTracker

_MAX_OPEN = 1000
_ROLES = {"human": "user", "ai": "assistant", "bot": "assistant", "model": "assistant"}

Converted = tuple[str, JsonObject, str | None]  # A type, our fields of its data, and its call's id.


class Converter:
    __slots__ = ("asked", "calls", "counts_usage", "depth", "listed_calls", "missed_tokens", "open", "tracker", "whole")

    def __init__(self, whole: set[str | None]) -> None:
        self.whole = whole  # The file's types, such as `llm_call`, that have held a request and its reply in one.
        self.asked: list[tuple[str | None, Json]] = []  # The id and the input tokens of each unanswered request.
        self.open: list[tuple[str, Json]] = []  # The id and the tool of each call that has no result yet.
        self.listed_calls: list[tuple[str | None, JsonObject]] = []  # The calls that the latest reply lists.
        self.calls = 0
        self.depth = 0  # How many runs and agents have started and not ended.
        self.counts_usage = False
        self.missed_tokens = False  # Whether a record that is not a reply held tokens.
        self.tracker = StateTracker()

    def convert(self, kind: str | None, fields: Fields, own_id: str | None, parent: str | None) -> Iterator[Converted]:
        """The events for a record of this kind: none if it is to stay as it is, two for a call with its result."""
        subject, _, phase = (kind or "").partition(".")
        if not (self.counts_usage or self.missed_tokens) and subject in ("", "run", "agent", "step"):
            self.missed_tokens = bool(usage_in(fields))
        if subject == "tool" or (kind == "message" and fields.take("role", keep=True) == "tool"):
            yield from self._tool(phase or "end", fields, own_id, parent)
        elif subject == "model":
            yield self._model(phase, fields)
            yield from self._calls_in_reply(fields)
        elif subject in ("run", "agent", "step"):
            yield self._start_or_end(subject, phase, fields)
        elif kind in ("user", "assistant", "system", "message"):
            yield self._message(kind, fields)
            if fields.has("tool") and fields.has("args"):
                yield from self._tool("start", fields, own_id, parent)
            yield from self._calls_in_reply(fields)
        elif kind == "usage":
            self.asked = []
            # Beside responses that have their own counts, such a record only repeats them.
            if not self.counts_usage and (usage := usage_in(fields)):
                self.missed_tokens = False
                yield "model.responded", {"usage": usage}, None
        elif kind == "error":
            yield kind, {"message": fields.take("error") or fields.take("content")}, None
        elif kind:
            yield kind, {}, None

    def _calls_in_reply(self, fields: Fields) -> Iterator[Converted]:
        """Convert the listed calls that hold their results. The others wait, since each may get its own record."""
        listed = [Fields(call) for call in chat.objects(parse_embedded(fields.take("calls", keep=True)))]
        self.listed_calls = [] if listed else self.listed_calls
        for call in listed:
            call_id = call.take("call", is_scalar) or call.take("id", is_scalar)
            if has_ended(call):
                yield from self._tool("start", call, call_id and str(call_id), None)
            else:
                called = {"args": parse_embedded(call.take("args")), **_tool_of(call)}
                self.listed_calls.append((call_id and str(call_id), called))

    def _take_listed(self, call: str | None, tool: Json) -> JsonObject | None:
        for position, (own, called) in enumerate(self.listed_calls):
            if own == call if own and call else tool in (None, called.get("tool")):
                return self.listed_calls.pop(position)[1]
        return None

    def _tool(self, phase: str, fields: Fields, own_id: str | None, parent: str | None) -> Iterator[Converted]:
        call, tool = _call_id(fields), _tool_of(fields)
        is_over = has_ended(fields)
        # Some logs give a call's start and its end the same type, and the same id.
        is_end = phase != "start" or (is_over and any(own == (call or own_id) for own, _ in self.open))
        if is_end and (found := self._close(call, (parent, own_id), tool.get("tool"))):
            yield "tool.result", {"tool": tool.get("tool"), **_tool_ending(fields, phase)}, found
            return
        listed = self._take_listed(call, tool.get("tool"))
        if listed and not fields.has("args"):
            tool = listed | tool
        if phase != "start" and not listed and not (tool.get("tool") and fields.has("args")):
            yield "tool.result", {**tool, **_tool_ending(fields, phase)}, call
            return
        self.calls += 1
        call = call or own_id or f"call-{self.calls}"
        called = {"args": parse_embedded(fields.take("args")), **tool}
        ending = _tool_ending(fields, phase) if is_over or phase != "start" else None
        yield "tool.called", {"tool": None, **called}, call
        if ending is None:
            self.open = [*self.open[-_MAX_OPEN:], (call, tool.get("tool"))]
        else:
            yield "tool.result", {"tool": tool.get("tool"), **ending}, call

    def _close(self, call: str | None, hints: tuple[str | None, ...], tool: Json) -> str | None:
        """The open call that a result ends: the one it names, else the latest of its tool."""
        latest_first = range(len(self.open) - 1, -1, -1)
        for wanted in (call, *hints):
            for position in latest_first if wanted else ():
                if self.open[position][0] == wanted:
                    return self.open.pop(position)[0]
        for position in latest_first:
            own, own_tool = self.open[position]
            is_its_tool = None in (tool, own_tool) or normalise_key(str(tool)) == normalise_key(str(own_tool))
            if is_its_tool and (call is None or own.startswith("call-")):
                return self.open.pop(position)[0]
        return None

    def _model(self, phase: str, fields: Fields) -> Converted:
        call, model, usage = _call_id(fields), fields.take("model"), usage_in(fields)
        has_answer = fields.has("result") or bool(usage and "output_tokens" in usage)
        name, tokens = Fields(fields.record, fields.mapped).take_text("type"), (usage or {}).get("input_tokens")
        if phase == "start" and not has_answer and not (usage and name in self.whole):
            self.asked = [*self.asked[-_MAX_OPEN:], (call, tokens)] if tokens else self.asked
            return "model.requested", {"model": model}, call
        if request := next((each for each in self.asked if each[0] == call and (call or phase != "start")), None):
            self.asked.remove(request)
            usage = {"input_tokens": request[1], **(usage or {})}
        elif phase == "start":
            self.whole.add(name)
        self.counts_usage |= bool(usage)
        if phase == "fail":
            return "model.responded", {"model": model, "usage": usage, **_ending(fields, phase)}, call
        content = None if "content" in fields.mapped else fields.take("result", lambda value: isinstance(value, str))
        if content is None:
            content = fields.take("content")
        if content is None and isinstance(reply := fields.take("result", keep=True), dict):
            content = Fields(chat.flatten(reply)).take("content")
        return "model.responded", {"model": model, "content": content, "usage": usage}, call

    def _start_or_end(self, subject: str, phase: str, fields: Fields) -> Converted:
        """Convert a start or an end. An agent or a task is the run itself unless it starts inside one."""
        is_run = subject == "run" or (subject == "agent" and self.depth <= (phase != "start"))
        name = fields.take("name", is_scalar, keep=True)
        if phase == "pause" or (is_run and phase == "end" and outcome_of(fields.take("ok", keep=True)) == "waiting"):
            return "run.interrupted", {}, None
        if phase == "start":
            name = name or (None if is_run else fields.take("content", is_scalar, keep=True))
            self.depth = 1 if is_run else self.depth + (subject == "agent")
            return "run.started" if is_run else "step.started", {"name": name}, None
        self.depth = 0 if is_run else self.depth - (subject == "agent")
        ending = _ending(fields, phase)
        if not is_run:
            return "step.finished", {"name": name, **ending}, None
        return "run.completed" if ending.pop("ok") else "run.failed", ending, None

    def _message(self, kind: str, fields: Fields) -> Converted:
        role = fields.take("role", is_scalar) or (None if kind == "message" else kind)
        if isinstance(role, str):  # It may be a speaker's name, which a rule would miss once its case has changed.
            role = _ROLES.get(role.lower()) or (role if role.islower() else Excerpt(role, str.lower, ""))
        content = fields.take("content")
        if content is None:
            content = fields.take("prompt" if role == "user" else "result")
        if role == "assistant" and (usage := usage_in(fields)):
            self.counts_usage, self.asked = True, []
            return "model.responded", {"model": fields.take("model"), "content": content, "usage": usage}, None
        return "message", {"role": role, "content": content}, None

    def change(self, fields: Fields) -> JsonObject | None:
        """What a record does to the state: a change of ours, a whole state, or a part of one."""
        # A guess takes only an object, since "state" is often a word such as "running".
        is_state = is_given if "state" in fields.mapped else lambda value: isinstance(parse_embedded(value), dict)
        if _is_change(own := parse_embedded(fields.rest.get(key := fields.keys.get("change", "")))):
            del fields.rest[key]
        elif (state := fields.take("state", is_state)) is not None:
            return self.tracker.change_to(parse_embedded(state))
        elif key := fields.find("delta", lambda value: _is_change(_as_change(value))) or "":
            if "state" not in key.lower() and not isinstance(fields.rest[key], list):
                return None  # A bare "delta" is more often a piece of streamed text.
            own = _as_change(fields.rest.pop(key))
        else:
            return None
        self.tracker = StateTracker()
        return dict(own)


def _as_change(delta: Json) -> JsonObject:
    return {"patch" if isinstance(delta, list) else "merge": delta}


def _is_change(value: Json) -> bool:
    if value is not None:
        with suppress(Problem):
            changes.check(value)
            return True
    return False


def _call_id(fields: Fields) -> str | None:
    call = fields.take("call", is_scalar)
    if call is None and "call" not in fields.mapped:
        key = next((key for key, path in fields.inner.items() if path.lower().endswith(".id")), None)
        if key and is_scalar(call := fields.rest.get(key)):
            fields.guesses.setdefault("call", fields.inner[key])
    return str(call) if is_scalar(call) else None


def _tool_of(fields: Fields) -> JsonObject:
    """The tool's name, and its arguments too where both stand in one object."""
    holder = fields.take("tool", lambda value: is_scalar(value) or isinstance(value, dict), keep=True)
    if not isinstance(holder, dict) or not (inner := Fields(holder)).has("tool", is_scalar):
        return chat.rest({"tool": fields.take("tool", is_scalar)})
    args = parse_embedded(inner.take("args"))
    return {"tool": inner.take("tool", is_scalar), **({} if args is None else {"args": args})}


def has_ended(fields: Fields) -> bool:
    stated = outcome_of(fields.take("ok", keep=True))
    return stated in ("ok", "failed", "rejected") or fields.has("result") or fields.has("error", bool)


def _tool_ending(fields: Fields, phase: str) -> JsonObject:
    """A call's outcome. With no flag or status, the result itself may show a failure."""
    is_stated = fields.has("ok") or fields.has("failed") or "ok" in fields.mapped
    ending = _ending(fields, phase)
    inner = chat.as_dict(ending["result"])
    says_failed = inner.get("ok", inner.get("success")) is False or inner.get("status") == "error"
    if ending["ok"] and not is_stated and (says_failed or chat.looks_failed(ending["result"])):
        return {"ok": False, "error": ending["result"]}
    return ending


def _ending(fields: Fields, phase: str) -> JsonObject:
    stated = outcome_of(fields.take("ok", keep=True))
    error = fields.take("error", bool)
    flagged = fields.take("failed", keep=True) not in (None, False, "0")
    ok = phase != "fail" and (stated == "ok" or not (stated in ("failed", "rejected") or error or flagged))
    result = fields.take("result")
    if result is None and error is None:
        text = fields.take("content")
        result, error = (text, None) if ok else (None, text)
    return {"ok": ok and not flagged, "result": result, "error": error, "rejected": stated == "rejected" or None}
