"""Reads a span's attributes under the GenAI, OpenInference and OpenLLMetry conventions.

The `take` functions remove the attributes that they read, so that nothing is stored twice.
"""

from contextlib import suppress
from typing import Literal

from runs.core.json.aliases import normalise_key
from runs.core.json.pointers import MISSING
from runs.core.json.values import Json, JsonObject, as_text, loads
from runs.core.problems import Problem
from runs.formats.files.any_case import names_in
from runs.formats.readers.otlp.spans import Span
from runs.formats.shared import chat
from runs.formats.shared.chat import as_dict, objects, parsed

Kind = Literal["model", "tool", "agent", "step"]

KIND_KEYS = ("gen_ai.operation.name", "openinference.span.kind", "traceloop.span.kind", "llm.request.type")
_KINDS: dict[str, Kind] = {
    **dict.fromkeys(("chat", "text_completion", "completion", "generate_content", "call_llm", "llm"), "model"),
    **dict.fromkeys(("execute_tool", "tool"), "tool"),
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
}
# Trace stores' own attributes, and their words for a kind in lower case with no separators.
_STORE_KIND_KEYS = ("mlflow.spanType", "langfuse.observation.type", "langsmith.span.kind", "lmnr.span.type")
_STORE_KINDS: dict[str, Kind] = {
    **{normalise_key(word): kind for word, kind in _KINDS.items()},
    **dict.fromkeys(("generation", "chatmodel", "model", "llmcall", "modelcall", "modelgeneration"), "model"),
    **dict.fromkeys(("llmgeneration", "llmrequest", "inference"), "model"),
    **dict.fromkeys(("toolcall", "mcptoolcall", "tooluse", "toolexecution", "functioncall"), "tool"),
    "agentrun": "agent",
}
MODELS = names_in(
    "gen_ai.response.model llm.model_name gen_ai.request.model mlflow.llm.model langfuse.observation.model.name"
)
TOOLS = ("gen_ai.tool.name", "tool.name", "ai.toolCall.name", "traceloop.entity.name")
_CALL_IDS = ("gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id")
INPUTS = names_in(
    "input.value traceloop.entity.input gen_ai.task.input mlflow.spanInputs langfuse.observation.input lmnr.span.input"
)
OUTPUTS = names_in(
    "output.value traceloop.entity.output gen_ai.task.output final_result gen_ai.output mlflow.spanOutputs "
    "langfuse.observation.output lmnr.span.output"
)
_ARGS = names_in(
    "gen_ai.tool.call.arguments gen_ai.tool.args gcp.vertex.agent.tool_call_args tool_arguments ai.toolCall.args"
)
_RESULTS = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response", "ai.toolCall.result")
_USAGE = {
    "input_tokens": (
        *("gen_ai.usage.input_tokens", "llm.token_count.prompt", "gen_ai.usage.prompt_tokens"),
        *("llm.usage.prompt_tokens", "gen_ai.aggregated_usage.input_tokens"),
    ),
    "output_tokens": (
        *("gen_ai.usage.output_tokens", "llm.token_count.completion", "gen_ai.usage.completion_tokens"),
        *("llm.usage.completion_tokens", "gen_ai.aggregated_usage.output_tokens"),
    ),
    "cost": ("gen_ai.usage.cost", "llm.cost.total", "operation.cost"),
}
_USAGE_OBJECTS = ("mlflow.chat.tokenUsage", "langfuse.observation.usage_details")
_COST_PARTS = ("gen_ai.usage.input_cost", "gen_ai.usage.output_cost")
_INTERRUPTS = ("GraphInterrupt", "NodeInterrupt")
_JUMPS = ("ParentCommand",)  # LangGraph raises this to move on in the graph above.


def kind_of(span: Span) -> Kind:
    attributes = span.attributes
    for key in KIND_KEYS:
        if key in attributes and (kind := _KINDS.get(as_text(attributes[key]).lower())):
            # Google's ADK adds one more span for a group of parallel calls.
            return "step" if attributes.get("gen_ai.tool.name") == "(merged tools)" else kind
    if not attributes.keys().isdisjoint(KIND_KEYS):
        return "step"
    if "gen_ai.tool.name" in attributes or "ai.toolCall.name" in attributes or span.name.startswith("execute_tool "):
        return "tool"
    if "gen_ai.request.model" in attributes and "gen_ai.agent.name" not in attributes:
        return "model"
    return next((kind_named(attributes[key]) for key in _STORE_KIND_KEYS if key in attributes), None) or "step"


def kind_named(word: Json) -> Kind | None:
    return _STORE_KINDS.get(normalise_key(word.strip('"')).replace(".", "")) if isinstance(word, str) else None


def decoded(value: Json) -> Json:
    """A value that a trace store has encoded as JSON, perhaps twice."""
    with suppress(Problem):
        while isinstance(value, str) and value.startswith(('"', "{", "[", "null")):
            value = loads(value)
    return value


def usage_of(stated: Json) -> JsonObject | None:
    """MLflow counts cached tokens within the input, under the name that Anthropic has for those outside it."""
    usage = as_dict(decoded(stated))
    inputs, outputs, total = (chat.count(usage.get(f"{name}_tokens")) or 0 for name in ("input", "output", "total"))
    return usage if total and inputs + outputs == total else chat.usage_of(usage)


def agent_of(span: Span) -> str | None:
    name = span.attributes.get("gen_ai.agent.name") or span.attributes.get("agent.name")
    return name if isinstance(name, str) else None


def take_usage(span: Span) -> JsonObject:
    attributes, usage = span.attributes, {}
    for name, keys in _USAGE.items():
        for key in keys:
            if key in attributes and (count := chat.count(attributes[key])) is not None:
                usage[name] = count
                del attributes[key]
                break
    for key in _USAGE_OBJECTS:
        if key in attributes:
            usage = (usage_of(attributes[key]) or {}) | usage
    if usage and "cost" not in usage and _COST_PARTS[0] in attributes:
        usage["cost"] = sum(chat.count(attributes.get(key)) or 0 for key in _COST_PARTS)
    return usage


def take_tool_use(span: Span) -> tuple[str, str, Json, Json, bool]:
    """The tool, the call's id, its arguments, its output, and whether the output says that it failed."""
    attributes = span.attributes
    tool = as_text(take(attributes, TOOLS)) or span.name.removeprefix("execute_tool ")
    call_id = take(attributes, _CALL_IDS) or as_dict(parsed(attributes.get("metadata"))).get("lc_tool_call_id")
    is_adk = attributes.get("gcp.vertex.agent.tool_response", "{}") != "{}"
    # The model's span has neither an id that Google's ADK makes up afterwards, nor Azure's pair of a run and a call.
    if (is_adk and as_text(call_id).startswith("adk-")) or isinstance(parsed(call_id), list):
        attributes["gen_ai.tool.call.id"], call_id = call_id, None
    args, output = parsed(take(attributes, _ARGS + INPUTS)), parsed(take(attributes, _RESULTS + OUTPUTS))
    match args:  # Instrumentations wrap the arguments in how the function was called.
        case {"input_str": text, "kwargs": dict(options)}:
            attributes["input"] = chat.rest(args, "inputs", "input_str")
            call_id, args = call_id or options.get("tool_call_id"), args.get("inputs") or parsed(text)
            output = as_dict(output).get("output", output)
        case {"args": [], "kwargs": dict(named)} | {"kwargs": dict(named)} if not chat.rest(args, "kwargs"):
            args = named
        case {"args": list(positional), "kwargs": dict(named)} if not chat.rest(args, "args", "kwargs"):
            args = args if named else positional
    failed = as_dict(output).get("isError") is True or (is_adk and chat.looks_failed(as_dict(output)))
    if "tool_call_id" in as_dict(message := chat.flatten(output)) and "content" in message:
        attributes["output"] = chat.rest(message, "content")
        call_id, failed = call_id or message["tool_call_id"], message.get("status") == "error"
        output = parsed(chat.plain(message["content"]))
    return tool, as_text(call_id), args, output, failed


def skipped_for(span: Span, tool: str) -> str:
    """If a gate inside this span ran nothing, the id of the call whose recorded outcome it may have given."""
    marks = (line.rpartition(" ") for line in as_text(span.attributes.get("foldline.gate_skipped")).split("\n"))
    return next((call_id for name, _, call_id in marks if name == tool), "")


def error_of(span: Span) -> str | None:
    """Why the span failed, if it did."""
    if not (span.failed or "error.type" in span.attributes) or _raised(span, _JUMPS):
        return None
    messages = [raised.get("exception.message") for raised in span.events("exception")]
    found = (*reversed(messages), span.details.get("status"), span.attributes.get("error.type"))
    return as_text(next(filter(None, found), "The span ended with an error."))


def pause_of(span: Span, kind: Kind) -> str | None:
    """Why the runtime paused itself in this span, if it did."""
    if span.pause:
        return span.pause
    if "events" in span.details and (raised := _raised(span, _INTERRUPTS)):
        return as_text(raised.get("exception.message")) or "The graph was interrupted."
    attributes = span.attributes
    if "pydantic_ai.tool.deferral.name" in attributes:
        return f"{attributes.get('gen_ai.tool.name')} was deferred: {attributes['pydantic_ai.tool.deferral.name']}"
    if calls := deferred_calls(span):
        return "Waiting on " + ", ".join(call["data"]["tool"] for call in calls)
    # The OpenAI Agents SDK gives a call that needs approval a span that ends well, with no output.
    if kind == "tool" and not span.failed and "output.value" not in attributes and "input.value" in attributes:
        is_agents_sdk = span.scope.get("name") == "openinference.instrumentation.openai_agents"
        return f"{span.name} gave no output, as when it waits for approval" if is_agents_sdk else None
    return None


def deferred_calls(span: Span) -> list[JsonObject]:
    """The calls that a Pydantic AI run stopped at, as `tool.called` events."""
    if "tool_call_id" not in as_text(span.attributes.get("final_result")):
        return []
    result = as_dict(parsed(span.attributes["final_result"]))
    parts = [part for part in objects(result.get("approvals")) + objects(result.get("calls")) if "tool_call_id" in part]
    return [chat.call(part["tool_call_id"], part.get("tool_name"), part.get("args")) for part in parts]


def denied_calls(span: Span) -> list[tuple[str, str]]:
    """The id and the tool of each call that Pydantic AI says a person denied."""
    return [
        (as_text(decision.get("gen_ai.tool.call.id")), as_text(decision.get("gen_ai.tool.name")))
        for decision in span.events("pydantic_ai.approval.decision")
        if decision.get("pydantic_ai.approval.approved") is False
    ]


def is_call(request: JsonObject, span: Span) -> bool:
    """False for a handoff and for Pydantic AI's structured output, which a model asks for as if they were tools."""
    is_handoff = request["tool"].startswith("transfer_to_") and not request["args"]
    is_output = request["tool"].startswith("final_result") and span.scope.get("name") == "pydantic-ai"
    return not is_handoff and not is_output


def _raised(span: Span, names: tuple[str, ...]) -> JsonObject | None:
    exceptions = span.events("exception")
    return next((raised for raised in exceptions if as_text(raised.get("exception.type")).endswith(names)), None)


def take(attributes: JsonObject, keys: tuple[str, ...]) -> Json:
    """Remove and return the first of these attributes. The others are removed too if they are equal to it."""
    value = MISSING
    for key in keys:
        if key in attributes and (value is MISSING or attributes[key] == value):
            taken = attributes.pop(key)
            value = taken if value is MISSING else value
    return None if value is MISSING else value
