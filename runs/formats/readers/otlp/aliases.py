"""The names that tracing tools give a span's fields, and the conversion of those fields to a `Span`."""

import re
from decimal import Decimal

from runs.core import times
from runs.core.json.aliases import normalise_key
from runs.core.json.values import Json, JsonObject, as_text
from runs.formats import Source
from runs.formats.files.any_case import names_in
from runs.formats.readers.generic.kinds import says_failed
from runs.formats.readers.otlp import conventions, documents
from runs.formats.readers.otlp.spans import Span
from runs.formats.shared import chat, finding
from runs.formats.shared.chat import Aliases, Found, as_dict, objects, rest
from runs.formats.shared.file_records import parse_embedded

GROUPS = names_in("context status metrics meta extra parent parentspancontext")  # Their fields go by `group.field`.
_TIME = "{0}_time {0}_time_unix_nano {0}_timestamp {0}_time_ns {0}_time_us {0}_time_ms {0}_ns {0}_ms {0}_ts {0}"
FIELDS = Aliases(
    id="context.span_id span_id observation_id id run_id",
    trace="context.trace_id trace_id root_span_id run_id",
    parent="parent_span_id parent_observation_id parent_run_id parent_id parent_span_context.span_id span_parents "
    "parent.span_id parent_span parent",
    name="name span_name display_name operation_name op_name operation",
    kind="run_type span_type span_kind observation_type kind type meta.kind meta.span.kind category",
    start=f"{_TIME.format('start')} started_at metrics.start",
    end=f"{_TIME.format('end')} ended_at finished_at completed_at metrics.end",
    time="timestamp ts time",
    duration="duration_ms latency_ms elapsed_ms dur_ms duration_ns duration_us duration_s duration_seconds duration",
    status="status.code status.status_code status_code otel_status_code status level",
    reason="status.message status.description status_message otel_status_message",
    error="error error_info exception error_message meta.error",
    input="inputs input meta.input arguments args request prompt",
    output="outputs output meta.output result response completion",
    model="model model_name provided_model_name ls_model_name response_model request_model meta.model_name",
    usage="usage_details usage token_usage usage_metadata",
    cost="total_cost calculated_total_cost total_estimated_cost cost cost_usd metrics.estimated_cost",
    tool="tool_name tool tool_id",
    call_id="tool_call_id extra.tool_call_id",
    session="session_id thread_id conversation_id mlflow.trace.session",
    attributes="attributes span_attributes attrs tags",
    resource="resource resource_attributes",
    scope="scope instrumentation_scope",
    metadata="metadata extra.metadata custom_metadata trace_metadata request_metadata",
    events="events",
    links="links",
)
_EVENT = Aliases(time="timestamp time time_unix_nano", name="name", attributes="attributes")
_CONTENT = ("name", "kind", "input", "output", "model", "usage", "tool", "call_id")  # May be among the attributes.
_NAMESPACES = ("llm", "gen_ai", "openinference", "tool", "session", "ai")
_PAYLOADS = (".arguments", ".args", ".result", ".parameters", ".prompt")
_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "seconds": 10**9}
_ISO_DURATION = re.compile(r"PT(?:(\d{1,6})H)?(?:(\d{1,6})M)?(?:(\d{1,9}(?:\.\d+)?)S)?")
_DECORATION = re.compile(r"^(?:weave:///.*/op/(.+):\w+|(?:execute_tool |(?:running )?tool(?:: ?|\.))'?(.+?)'?)$")
_FAILED = re.compile(r"(?i)(?:.*[._])?(?:error|errored|failed|failure)|2(?:\.0)?")
_OTEL_KIND = re.compile(r"(?i)\d|.*(?:internal|server|client|producer|consumer)")
_ENDED = re.compile(r"(?i)(?:.*[._])?(?:ok|success|succeeded|completed|done)")


def fields_of(found: Found, source: Source) -> JsonObject:
    """A record's fields under our names, with times in nanoseconds. The others become attributes."""
    record = found.record
    if "run_type" in record:  # LangSmith's session is the project.
        found.keys = found.keys | {"session": [key for key in found.keys["session"] if key != "session_id"]}
    kinds = [as_text(record[key]) for key in found.keys["kind"]]
    own = {name: found.take(name) for name in FIELDS.names}
    held = own.pop("attributes")
    attributes = found.rest() | (_attributes(held) or rest({found.key("attributes") or "": held}))
    unit = re.sub("^(duration|latency|elapsed|dur)", "", normalise_key(found.key("duration") or ""))
    start = own["start"] if own["start"] is not None else own["time"]
    own["duration"] = _duration(own["duration"], _NANOSECONDS.get(unit), start, source)
    own |= {name: _nanoseconds(own[name], source) for name in ("start", "end", "time")}
    own["kind"] = next(filter(conventions.kind_named, kinds), own["kind"])
    events = objects(parse_embedded(own["events"]))
    own["events"] = [_event(_EVENT.of(each), source) for each in events] or own["events"]
    own["failed"] = any(says_failed(key, value) for key, value in record.items())
    own["metadata"] = conventions.decoded(own["metadata"])
    return rest(own) | {"attributes": attributes} | ({"output": []} if own["output"] == [] else {})


def _attributes(held: Json) -> JsonObject:
    """From an object, its text or OTLP's pairs, in which Phoenix lists every other type of value as null."""
    pairs = [each | {"value": rest(as_dict(each.get("value"))) or each.get("value")} for each in objects(held)]
    return as_dict(parse_embedded(held)) or documents.attributes_of({"attributes": pairs})


def _event(found: Found, source: Source) -> JsonObject:
    event = {"name": found.take("name"), "time": _nanoseconds(found.take("time"), source) or 0}
    return event | {"attributes": _attributes(found.take("attributes")) or found.rest()}


def _nanoseconds(value: Json, source: Source) -> int | None:
    if isinstance(value, list) and list(map(type, value)) == [int, int]:  # Node's high-resolution time.
        value = value[0] * 10**9 + value[1]
    time = source.exact_time(value)
    return times.micros(time) * 1000 + int(time[26:-1] or 0) if time else None


def _duration(value: Json, unit: int | None, start: Json, source: Source) -> int | None:
    if match := _ISO_DURATION.fullmatch(as_text(value)):
        return int(sum(Decimal(match[at] or 0) * 60 ** (3 - at) for at in (1, 2, 3)) * 10**9)
    if not unit and type(start) in (int, float) and start >= 1:  # A bare number is in the unit of the start.
        unit = round((_nanoseconds(start, source) or 0) / start)
    return None if (amount := chat.count(value)) is None else round(amount * (unit or 10**6))


def span_of(fields: JsonObject, asked: set[str], *, has_children: bool) -> Span:
    """The span, with its content where the conventions have it. `asked` are tools that have no typed span."""
    metadata = fields.get("metadata")
    if "attributes" in as_dict(metadata):  # Langfuse keeps an OpenTelemetry span's own fields there.
        inner = FIELDS.of(as_dict(metadata))
        fields = fields | {name: conventions.decoded(inner.take(name)) for name in ("resource", "scope")}
        fields["attributes"] |= as_dict(conventions.decoded(inner.take("attributes")))
        metadata = inner.rest()
    attributes = dict(pair for key, value in fields["attributes"].items() for pair in _flat(key, value))
    if "mlflow.traceRequestId" in attributes:  # MLflow encodes each value as JSON.
        attributes = {key: conventions.decoded(value) for key, value in attributes.items()}
    resource, start = as_dict(fields.get("resource")), fields.get("start", fields.get("time")) or 0
    resource = documents.attributes_of(resource) if "attributes" in resource else resource
    error = conventions.decoded(fields.get("error"))
    error = None if error in (False, "false", "None") else error
    status = as_text(fields.get("status") or attributes.get("otel.status_code"))
    failed = bool(error or fields.get("failed") or _FAILED.fullmatch(status))
    details = {"kind": documents.kind_named(fields.get("kind")), "status": fields.get("reason")}
    details |= {"events": objects(fields.get("events")) + _exception(error), "links": fields.get("links")}
    end = fields.get("end") or start + fields.get("duration", 0)
    name = as_text(fields.get("name"))
    span = Span(fields["trace"], fields["id"], fields.get("parent"), name, start, end, failed, attributes, resource)
    span.scope, span.details = rest(as_dict(fields.get("scope"))), rest(details)
    _add_content(span, fields, metadata, asked, has_children)
    has_ended = failed or _ENDED.fullmatch(status) or not fields.keys().isdisjoint(("end", "duration", "output"))
    span.is_open = not has_ended and as_text(fields.get("kind")).lower() not in ("event", "log")
    return span


def _add_content(span: Span, fields: JsonObject, metadata: Json, asked: set[str], has_children: bool) -> None:
    attributes, noted = span.attributes, FIELDS.of(as_dict(metadata))
    is_plain = attributes.keys().isdisjoint(conventions.KIND_KEYS)
    inner = FIELDS.of(attributes if is_plain else {})
    own = {name: fields[name] if name in fields else inner.get(name) for name in _CONTENT}
    kind = conventions.kind_named(own["kind"]) or conventions.kind_named(inner.get("kind"))
    given, output = (_payload(own[name]) for name in ("input", "output"))
    span.name = span.name or as_text(own["name"])
    name = match[1] or match[2] if (match := _DECORATION.match(span.name)) else span.name
    model = own["model"] or noted.get("model") or (as_dict(given).get("model") if finding.messages_in(given) else None)
    counts = {key.removeprefix("metrics."): value for key, value in attributes.items() if "token" in key.lower()}
    usages = (conventions.usage_of(own["usage"]), chat.usage_in(counts), conventions.usage_of(noted.get("usage")))
    usage = next((each for each in usages if each and (each.get("input_tokens") or each.get("output_tokens"))), {})
    if not kind and is_plain and (given or output):  # With no type, it is what its content shows.
        is_model = model and "chain" not in as_text(own["kind"]).lower() and (usage or "model" in as_dict(given))
        is_tool = name in asked or (chat.role_of(chat.flatten(output)) == "tool" and "tool_call_id" in as_text(output))
        kind = "model" if is_model else "tool" if is_tool else None
    is_loop = as_text(attributes.get("ai.operationId")).count(".") == 1  # Vercel's, around its `doGenerate` spans.
    if kind == "model" and has_children and (is_loop or not (model or usage)):
        kind = None
    elif kind == "tool":
        given = parse_embedded(given["input"] if as_dict(given).keys() == {"input"} else given) if given else given
        output = output["output"] if as_dict(output).keys() == {"output"} else output
    lacks_tool = kind == "tool" and attributes.keys().isdisjoint(conventions.TOOLS)
    added = {
        "openinference.span.kind": {"model": "LLM", "tool": "TOOL", "agent": "AGENT"}.get(kind or ""),
        "span.type": None if kind or _OTEL_KIND.fullmatch(as_text(own["kind"])) else own["kind"],
        "input.value": given,
        "output.value": output,
        "gen_ai.response.model": model,
        "tool.name": (own["tool"] or name) if lacks_tool else None,
        "tool.id": own["call_id"] or (noted.get("call_id") if kind == "tool" else None),
        "session.id": fields.get("session") or noted.get("session"),
        "metadata": metadata or None,
        **{f"gen_ai.usage.{key}": value for key, value in usage.items()},
        "gen_ai.usage.cost": chat.count(fields.get("cost")) or usage.get("cost") or None,
    }
    attributes |= {key: value for key, value in added.items() if value is not None and key not in attributes}


def _payload(value: Json) -> Json:
    value = conventions.decoded(value)
    return conventions.decoded(value["value"]) if as_dict(value).keys() - {"mime_type"} == {"value"} else value


def _exception(error: Json) -> list[JsonObject]:
    """An error field as a span's exception event. Its class shows a pause that the runtime raised as an error."""
    text = as_text(chat.message_of(error))
    kind = as_dict(error).get("type") or re.split(r"\W", text, maxsplit=1)[0]
    attributes = rest(as_dict(error), "message", "type") | {"exception.type": kind, "exception.message": text}
    return [{"name": "exception", "time": 0, "attributes": attributes}] if error and error not in (True, "true") else []


def _flat(key: str, value: Json) -> list[tuple[str, Json]]:
    """An attribute under the dotted keys that it was sent with, which Phoenix and table exports nest or prefix."""
    key = key.removeprefix("attributes.")
    is_nested = key.partition(".")[0] in _NAMESPACES or (key in ("input", "output") and "value" in as_dict(value))
    has_items = isinstance(value, dict) or (key.startswith("llm.") and objects(value))
    if not (is_nested and has_items) or key.endswith(_PAYLOADS):
        return [(key, value)]
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return [pair for name, item in items for pair in _flat(f"{key}.{name}", item)]
