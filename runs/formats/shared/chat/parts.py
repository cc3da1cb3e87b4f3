"""Reads a call or a result by its structure: what names it, what it was given and what it gave."""

import re
from functools import lru_cache
from typing import Literal

from runs.core.json.aliases import Aliases, Found, normalise_key
from runs.core.json.loose import as_dict, parsed
from runs.core.json.values import Json, JsonObject, as_text
from runs.formats.files.any_case import meanings
from runs.formats.shared.chat.events import add_extra, call, result
from runs.formats.shared.chat.values import objects, plain

Side = Literal["call", "result"]

PART = Aliases(
    kind="type part_kind block_type content_type $type kind",
    # Objects in which a part keeps the fields below.
    holder="function custom function_call function_response tool_use tool_call tool_result tool_call_result "
    "tool_invocation state run value data",
    call_id="tool_call_id tool_use_id call_id tool_call_ids",
    id="id tool_id",
    tool="name tool_name tool function function_name",
    args="arguments args input parameters params tool_args tool_input tool_kwargs",
    output="content output result response tool_return value",
    error="error error_text",
    is_error="is_error tool_call_error",
    success="success ok",
    status="status state outcome",
)
_CALL = re.compile(r"(?:tool|function)(?:call|use|request|invocation)$|^(?:dynamic)?tool$")
_RESULT = re.compile(r"(?:tool|function)(?:call)?(?:result|response|return|error)$|^retryprompt$")
_OUTCOMES = meanings(
    ok="success succeeded completed done ok output-available",
    failed="error failed failure output-error cancelled canceled errored retried",
    rejected="denied rejected output-denied rejected-by-user execution-denied",
)
_FAILED = re.compile(
    r"\s*(?:(?:Error|ERROR)\b|error:|Traceback \(|\w+(?:Error|Exception):"
    r"|An error occurred while running the tool)"
)
_REJECTED = re.compile(
    r"User rejected the tool call|The user doesn't want to (?:proceed|take this action)"
    r"|Tool execution was not approved|The tool call was denied|This tool call is rejected"
    r"|(?:Error: )?The user (?:rejected (?:permission|this tool)|denied this operation)"
    r"|\[Operation Cancelled\] Reason: User (?:did not allow|denied)|Tool execution denied by policy"
)


def tool_events(part: JsonObject, side: Side | None = None) -> list[JsonObject]:
    """A part's call, its result, or both; none if it is neither. Give the `side` where the part's place shows it."""
    found = PART.of(part)
    kind = found.get("kind", str) or ""
    is_named = kind.startswith("tool-") and "state" in part  # Vercel's UI messages: "tool-NAME".
    side = side or ("call" if is_named else _side_of(kind or as_text(found.key("holder", dict))))
    if not side and not kind and (found.key("call_id") or found.key("id")):
        side = "call" if found.key("args") and found.key("tool") else "result" if found.key("call_id") else None
    if not side:
        return []
    found = _opened(found, side)
    found.take("kind")
    call_id, tool = found.take("call_id") or found.take("id"), found.take("tool", str)
    call_id = call_id[0] if isinstance(call_id, list) and call_id else call_id
    if side == "result":
        return [add_extra(_result(found, kind, call_id, tool), found.rest())]
    called = call(call_id, tool or (kind.removeprefix("tool-") if is_named else ""), found.take("args"))
    stated = _OUTCOMES.get(normalise_key(found.get("status", str) or ""))
    # With no output beside it, "completed" only says that the model has written the call out.
    is_over = found.key("output") or found.get("error") or (found.keys["output"] if stated == "ok" else stated)
    ending = [_result(found, kind, call_id, None)] if is_over else []
    return [add_extra(called, found.rest("index")), *ending]


@lru_cache(maxsize=512)
def _side_of(name: str) -> Side | None:
    name = normalise_key(name)
    return "result" if _RESULT.search(name) else "call" if _CALL.search(name) else None


def _opened(found: Found, side: Side) -> Found:
    """The part with the fields of its holders beside its own."""
    for _ in range(3):
        if not (key := found.key("holder", dict)):
            break
        inner = PART.of(found.record[key])
        if key == "value" and not (inner.key("tool") if side == "call" else inner.key("is_error")):
            break
        is_parsed = key == "value" and side == "call"  # Its status says only that it parsed.
        outer = found.rest(key, "status") if is_parsed else found.rest(key)
        found = PART.of(outer | inner.record | {"id": outer.get("id") or inner.record.get("id")})
    return found


def _result(found: Found, kind: str, call_id: Json, tool: Json) -> JsonObject:
    is_content = found.key("output") == "content"
    output = found.take("output")
    if inner := next((each for each in objects(output)[:1] if "functionResponse" in each), None):
        output = as_dict(inner["functionResponse"]).get("response")  # Gemini CLI keeps the part that it sent back.
    output = plain(output) if is_content or isinstance(output, list) else output
    if kind not in ("tool_result", "tool-result") and not (is_content and kind.endswith("_result")):
        output = parsed(output)
    error, wrapped = found.take("error"), as_text(as_dict(output).get("type"))
    outcome = _OUTCOMES.get(normalise_key(found.take("status", str) or wrapped))
    flag, success = found.take("is_error", bool), found.take("success", bool)
    flag = _is_mcp_error(output) or flag
    if flag or error or success is False or kind == "retry-prompt" or re.search("^error|_error$", wrapped or kind):
        outcome = outcome if outcome == "rejected" else "failed"
    # Anthropic's, Bedrock's and Vercel's results have a flag, which they leave out when all went well.
    has_flag = flag is not None or success or normalise_key(kind).endswith("toolresult")
    outcome = outcome or ("failed" if not has_flag and looks_failed(output) else "ok")
    reason = as_dict(error).get("message") or (output if isinstance(error, bool) or not error else error)
    is_refused = as_dict(error).get("type") == "approval" or as_dict(error).get("code") in ("denied", "rejected")
    if outcome == "failed" and (is_refused or looks_rejected(as_dict(reason).get("error", reason))):
        outcome = "rejected"
    event = result(call_id, reason, ok=outcome == "ok", rejected=outcome == "rejected", tool=tool)
    return add_extra(event, {"output": output} if output and output is not reason else {})


def looks_failed(output: Json) -> bool:
    """Guess from a tool's output whether it failed, for formats with no error flag."""
    if _is_mcp_error(output):
        return True
    if isinstance(output, dict):
        return bool(output.get("error"))
    return isinstance(output, str) and _FAILED.match(output) is not None


def _is_mcp_error(output: Json) -> bool:
    """Whether it is an MCP result that reports a failure: as it is, as JSON text, or as Vercel or ADK wrap it."""
    held = as_dict(parsed(output) if isinstance(output, str) and '"isError"' in output else output)
    envelopes = (held, as_dict(held.get("value")), as_dict(held.get("result")))
    return any(each.get("isError") is True and "content" in each for each in envelopes)


def looks_rejected(output: Json) -> bool:
    return isinstance(output, str) and _REJECTED.match(output) is not None
