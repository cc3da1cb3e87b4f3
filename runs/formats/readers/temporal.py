"""Reads Temporal workflow histories. Activities are the tool calls; timers, child workflows and updates are steps."""

import base64
import re
from contextlib import suppress

from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, as_text, loads
from runs.core.masking.excerpts import Excerpt
from runs.core.text import brief
from runs.formats import Item, Items, Problem, Source
from runs.formats.readers.agents.session import Session
from runs.formats.shared.chat import add_extra, as_dict, rest

NAME = "temporal"
TITLE = "Temporal workflow history"

# Kinds are normalised, which makes `ActivityTaskScheduled` and `EVENT_TYPE_ACTIVITY_TASK_SCHEDULED` the same.
_BOOKKEEPING = ("workflowtaskscheduled", "workflowtaskstarted", "workflowtaskcompleted", "activitytaskstarted")
_STEPS = {
    "timerstarted": "timer",
    "startchildworkflowexecutioninitiated": "child workflow",
    "workflowexecutionupdateaccepted": "update",
    "nexusoperationscheduled": "Nexus operation",
}
_ENDING = re.compile(
    r"(?:start)?(workflowexecutionupdate|workflowexecution|workflowtask|activitytask|childworkflowexecution|timer"
    r"|nexusoperation)(completed|fired|continuedasnew|failed|timedout|canceled|terminated)"
)
_CAUSES = {"failed": "Failed", "timedout": "Timed out", "canceled": "Cancelled", "terminated": "Terminated"}
_START_IDS = ("scheduledEventId", "initiatedEventId", "acceptedEventId", "startedEventId")


def sniff(source: Source) -> int:
    events = (event for row in source.head for event in _events_in(row.value)[:3])
    return 91 if any(_is_event(event) and _attributes_key(event) for event in events) else 0


def read(source: Source) -> Items:
    history: dict[int, tuple[int, JsonObject]] = {}
    for line, value in source.rows():
        for event in _events_in(value):
            if not _is_event(event):
                source.bad(Problem("bad_record", 'A history event needs an "eventType" and a numeric "eventId".'))
                continue
            number = int(event["eventId"])
            if number in history:  # The numbers start again, so this is another execution.
                yield from Execution(source).items(history)
                history, source.line = {}, line
            history[number] = line, event
    yield from Execution(source).items(history)


def _events_in(value: Json) -> list[Json]:
    holder = as_dict(as_dict(value).get("history")) or as_dict(value)
    listed = value if isinstance(value, list) else holder.get("events")
    return listed if isinstance(listed, list) else [value]


def _is_event(event: Json) -> bool:
    return "eventType" in as_dict(event) and re.fullmatch("[0-9]{1,18}", as_text(event.get("eventId"))) is not None


def _attributes_key(event: JsonObject) -> str | None:
    return next((key for key, value in event.items() if normalise_key(key).endswith("eventattributes") and value), None)


class Execution(Session):
    """Follows one history, oldest event first."""

    def __init__(self, source: Source) -> None:
        super().__init__(source, None)
        self.open: dict[str, tuple[str, str, str]] = {}  # The kind, name and correlation id of work, by event id.
        self.started: dict[str, JsonObject] = {}  # Temporal keeps only each activity's last attempt.
        self.is_busy = True
        self.has_ended = False

    def items(self, history: dict[int, tuple[int, JsonObject]]) -> Items:
        for number in sorted(history):
            self.source.line, raw = history[number]
            time = self.source.time(raw.get("eventTime"))
            self.at(f"{number}@{time}", time)  # Numbers repeat in the next execution, and after a reset.
            yield from self.resume()
            for position, event in enumerate(self._convert(self._decode_payloads(raw))):
                yield self._named(event, "+" * position)
            yield from self._infer_pause()
        if self.deferred:
            yield self._named({"type": "temporal.tasks", "data": {"events": self.deferred}}, ":tasks")
            self.deferred = []
        yield from self.end()

    def _named(self, event: JsonObject, suffix: str) -> Item:
        return Item(event | {"id": self.key + suffix, "time": self.time}, self.run, self.source.line, retold=True)

    def _infer_pause(self) -> Items:
        """Infer a pause if no work is open. Nothing in a history marks a wait."""
        if self.has_ended or self.is_busy or any(kind in ("tool", "child workflow") for kind, *_ in self.open.values()):
            return
        timers = [name for kind, name, _ in self.open.values() if kind == "timer"]
        reason = f"Waiting for a signal, an update or {timers[0]}" if timers else "Waiting for a signal or an update"
        yield from self.infer_end("run.interrupted", reason=reason)

    def _convert(self, raw: JsonObject) -> list[JsonObject]:
        key = _attributes_key(raw)
        kind = normalise_key(key or as_text(raw["eventType"])).removeprefix("eventtype").removesuffix("eventattributes")
        attributes = as_dict(raw.pop(key) if key else None)
        if kind.startswith("workflowtask"):
            self.is_busy = kind != "workflowtaskcompleted"
        if kind in _BOOKKEEPING:
            if kind == "activitytaskstarted":
                self.started[as_text(attributes.get("scheduledEventId"))] = attributes
            self.deferred.append(rest(raw) | rest(attributes))
            return []
        events = self._events(kind, attributes, as_text(raw["eventId"])) or [_unknown(raw, attributes)]
        add_extra(events[-1], rest(raw, "eventTime") | rest(attributes) | rest({"before": self.deferred}))
        self.deferred = []
        return events

    def _events(self, kind: str, attributes: JsonObject, number: str) -> list[JsonObject]:
        """Convert one history event, and remove the fields that were used from `attributes`."""
        if kind == "workflowexecutionstarted":
            return [self._start(attributes)]
        if kind == "activitytaskscheduled":
            tool, call_id = _name(attributes.pop("activityType", None)), as_text(attributes.pop("activityId", number))
            self.open[number] = "tool", tool, call_id
            return [_called(call_id, tool, attributes.pop("input", None))]
        if kind in _STEPS:
            name = f"{_STEPS[kind]} {_step_name(attributes)}"
            self.open[number] = _STEPS[kind], name, self.key
            return [{"type": "step.started", "correlation_id": self.key, "data": {"name": name}}]
        if kind == "workflowexecutionsignaled":
            name, given = as_text(attributes.pop("signalName", None)), attributes.pop("input", None)
            summary = name if given is None else Excerpt(given, lambda whole: f"{name} {brief(whole, 90)}", "input")
            data = {"name": name, "input": given, "summary": summary}
            return [{"type": "signal", "actor": as_text(attributes.pop("identity", None)), "data": data}]
        if kind == "markerrecorded" and "localactivity" in normalise_key(as_text(attributes.get("markerName"))):
            return _local_activity(attributes, number)
        match = _ENDING.fullmatch(kind)
        return [self._end(match[1], match[2], attributes)] if match else []

    def _start(self, attributes: JsonObject) -> JsonObject:
        names = ("workflowId", "firstExecutionRunId", "originalExecutionRunId")
        self.run = next((as_text(attributes[name]) for name in names if attributes.get(name)), None)
        data = {
            "name": _name(attributes.pop("workflowType", None)),
            "input": attributes.pop("input", None),
            "parent_run": as_dict(attributes.get("parentWorkflowExecution")).get("workflowId"),
        }
        return {"type": "run.started", "data": rest(data)}

    def _end(self, what: str, how: str, attributes: JsonObject) -> JsonObject:
        outcome = _outcome(how, attributes)
        if what == "workflowtask":
            return {"type": "error", "data": {"message": f"A workflow task did not finish: {outcome.get('error')}"}}
        if what == "workflowexecution":
            self.has_ended = True
            if how == "continuedasnew":
                outcome["result"] = "Continued as a new execution"
            return {"type": "run.completed" if outcome.pop("ok") else "run.failed", "data": outcome}
        began = next((as_text(attributes[key]) for key in _START_IDS if key in attributes), "")
        _, name, ref = self.open.pop(began, (what, what, began))
        if what == "activitytask":
            attempt = rest({"attempt": self.started.pop(began, {}).get("attempt")})
            return {"type": "tool.result", "correlation_id": ref, "data": {"tool": name, **outcome, **attempt}}
        if what == "timer":  # A cancelled timer is a success: the wait ended before its deadline.
            outcome = {"ok": True, "result": "fired" if how == "fired" else "cancelled"}
        return {"type": "step.finished", "correlation_id": ref, "data": {"name": name, **outcome}}

    def _decode_payloads(self, value: Json) -> Json:
        """A copy with each payload's value in its place. Several payloads make a list."""
        if isinstance(value, list):
            return [self._decode_payloads(item) for item in value]
        if not isinstance(value, dict):
            return value
        if len(value) == 1 and isinstance(payloads := value.get("payloads"), list):
            return self._decode_payloads(payloads[0] if len(payloads) == 1 else payloads or None)
        if isinstance(as_dict(value.get("metadata")).get("encoding"), str) and len(value) <= 2:
            return self._payload(value)
        return type(value)({key: self._decode_payloads(item) for key, item in value.items()})

    def _payload(self, payload: JsonObject) -> Json:
        encoding, data = payload["metadata"]["encoding"], payload.get("data")
        # The web UI can save a history with its payloads decoded.
        if encoding.startswith(("json/", "binary/")) or "encodingDecoded" in payload["metadata"]:
            return data
        with suppress(ValueError, TypeError, Problem):
            encoding = base64.b64decode(encoding, validate=True).decode()
            if encoding == "binary/null":
                return None
            if encoding.startswith("json/"):
                return loads(base64.b64decode(data or "bnVsbA==", validate=True))
        self.source.warn(
            f"Payloads in {encoding[:40]!r} could not be decoded and are kept as they are. "
            "If you use a payload codec, save the history with its payloads decoded."
        )
        return payload


def _name(named: Json) -> str:
    return as_text(named.get("name") if isinstance(named, dict) else named)


def _step_name(attributes: JsonObject) -> str:
    update = as_dict(attributes.get("acceptedRequest")).get("input")
    name = _name(update or attributes.get("workflowType") or attributes.get("operation"))
    return name or _duration(as_text(attributes.get("startToFireTimeout")))


def _duration(text: str) -> str:
    """`86400s` as `24h`."""
    seconds = int(text[:-1]) if re.fullmatch("[1-9][0-9]{0,17}s", text) else 1
    return next((f"{seconds // size}{unit}" for unit, size in (("h", 3600), ("m", 60)) if not seconds % size), text)


def _called(call_id: str, tool: str, args: Json) -> JsonObject:
    data = {"tool": tool, "args": {} if args is None else args}
    return {"type": "tool.called", "correlation_id": call_id, "data": data}


def _outcome(how: str, attributes: JsonObject) -> JsonObject:
    update = as_dict(attributes.get("outcome"))
    failure = as_dict(attributes.get("failure") or update.get("failure"))
    if how not in _CAUSES and (not failure or how == "continuedasnew"):
        return {"ok": True, "result": attributes.pop("result", update.get("success"))}
    messages = []
    while failure:
        messages.append(as_text(failure.get("message")))
        failure = as_dict(failure.get("cause"))
    cause = ": ".join(filter(None, messages))
    if not cause:
        why = as_text(attributes.get("reason") or attributes.get("cause"))
        cause = _CAUSES.get(how, "Failed") + (f": {why}" if why else "")
    return {"ok": False, "error": cause}


def _local_activity(attributes: JsonObject, number: str) -> list[JsonObject]:
    """The call and the result that one marker holds. Each SDK names the marker's parts in its own way."""
    details = as_dict(attributes.get("details"))
    parts = {normalise_key(key): value for key, value in (details | as_dict(details.get("data"))).items()}
    call_id, tool = as_text(parts.get("activityid")) or number, as_text(parts.get("activitytype") or parts.get("type"))
    outcome = _outcome("completed", {"failure": attributes.get("failure"), "result": details.pop("result", None)})
    ended = {"type": "tool.result", "correlation_id": call_id, "data": {"tool": tool, **outcome}}
    return [_called(call_id, tool, details.pop("input", None)), ended]


def _unknown(raw: JsonObject, attributes: JsonObject) -> JsonObject:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", as_text(raw["eventType"])).lower().removeprefix("event_type_")
    name = attributes.get("markerName") or attributes.get("signalName") or words.replace("_", " ")
    return {"type": f"temporal.{words}", "data": {"name": name}}
