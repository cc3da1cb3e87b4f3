"""Declares the coding agents whose sessions are conversations, and what is particular to each."""

import re
from functools import partial

from runs.core.json.values import JsonObject, as_text
from runs.formats.readers.conversations.runtime import Note, Rewritten, Runtime
from runs.formats.shared import chat

_GEMINI_CONTEXT = re.compile(r"<(?:session|hook)_context>|This is the Gemini CLI\. We are setting up")


def _is_gemini(record: JsonObject) -> bool:
    return "projectHash" in record or (record.get("type") == "init" and record.keys() >= {"session_id", "model"})


def _gemini(record: JsonObject, position: int) -> Rewritten:
    if "$rewindTo" in record:
        return [Note("rewind", {"id": record["$rewindTo"]})]
    if "$set" in record or "$patch" in record:  # They restate known messages. The first may hold the only copy.
        changed = chat.rest(chat.as_dict(record.get("$set")), "lastUpdated", "messages")
        return [Note("keep", {"type": "$set", **changed})] if changed else []
    if isinstance(content := record.get("content"), list | dict):
        return [chat.rest(record, "content") | {"parts": content if isinstance(content, list) else [content]}]
    return [record]


def _is_qwen(record: JsonObject) -> bool:
    return "qwen_code_version" in record or ("uuid" in record and "parts" in chat.as_dict(record.get("message")))


def _qwen(record: JsonObject, position: int) -> Rewritten:
    for holder in (record, chat.as_dict(record.get("message"))):
        if "cache_read_input_tokens" in (usage := chat.as_dict(holder.get("usage"))):  # Here they are counted in.
            holder["usage"] = chat.rest(usage, "cache_read_input_tokens") | {"cached": usage["cache_read_input_tokens"]}
    if record.get("type") == "system":
        return [Note("keep", record)]
    is_prompt = record.get("subtype") in (None, "mid_turn_user_message")
    if record.get("type") == "user" and not (is_prompt and record.get("provenance") in (None, "real_user")):
        return [record | {"message": chat.as_dict(record.get("message")) | {"role": "system"}}]
    return [record]


def _is_copilot(record: JsonObject) -> bool:
    return record.get("type") in ("session.start", "user.message") and record.keys() >= {"parentId", "data"}


def _copilot(record: JsonObject, position: int) -> Rewritten:
    kind, data = as_text(record.get("type")), chat.as_dict(record.get("data"))
    if kind == "session.shutdown":
        models = chat.as_dict(data.get("modelMetrics"))
        counts = [chat.amounts_of(chat.usage_in(chat.as_dict(each)) or {}) for each in models.values()]
        total = {name: sum(each[name] for each in counts) for name in chat.amounts_of({})} | {"models": models}
        notes: Rewritten = [Note("keep", record), Note("total", total)]
        failure = Note("run.failed", {"error": data.get("errorReason")})
        return [*notes, failure] if data.get("shutdownType") == "error" else notes
    if kind == "session.usage_record":  # Its `cost` counts premium requests, not money.
        return [{"type": kind, "usage": chat.rest(chat.as_dict(data.get("usage")), "cost")}]
    if kind == "abort":
        return [Note("keep", record), Note("run.interrupted", {"reason": data.get("reason")})]
    is_injected = as_text(data.get("source")).startswith(("skill-", "agent-")) or data.get("isAutopilotContinuation")
    if kind == "user.message" and is_injected:
        return [record | {"type": "system.message"}]
    return [record] if kind.endswith((".message", ".error", "_start", "execution_complete")) else [Note("keep", record)]


def _is_cursor(record: JsonObject) -> bool:
    return record.keys() == {"role", "message"} and "content" in chat.as_dict(record["message"])


def _is_cursor_stream(record: JsonObject) -> bool:
    return ("tool_call" in record and "subtype" in record) or ("apiKeySource" in record and "tools" not in record)


def _cursor(record: JsonObject, position: int) -> Rewritten:
    """Its transcripts hold no results. Its stream does, under a key that is named after the tool."""
    if record.get("type") == "turn_ended":
        return [{"type": "error", **chat.rest(record, "type")}] if record.get("error") else [Note("run.completed", {})]
    is_piece = record.get("type") == "assistant" and "timestamp_ms" in record and "model_call_id" not in record
    if is_piece or record.get("type") == "thinking":
        return [Note("keep", record)]
    for name, held in chat.as_dict(record.get("tool_call")).items():
        if name.endswith("ToolCall") or name == "function":
            call = {"type": "tool_call", "id": record.get("call_id"), "name": name.removesuffix("ToolCall")}
            outcome = next(iter(chat.as_dict(chat.as_dict(held).get("result"))), None)
            status = outcome and (outcome if outcome in ("success", "rejected") else "error")
            return [call | chat.as_dict(held) | chat.rest({"status": status})]
    return [record]


def _is_opencode(record: JsonObject) -> bool:
    session = as_text(record.get("sessionID") or chat.as_dict(record.get("info")).get("id"))
    return session.startswith("ses_") and ("part" in record or "messages" in record)


def _opencode(record: JsonObject, position: int) -> Rewritten:
    """`opencode run --format json` prints each part by itself."""
    return [{"role": "assistant", "parts": [part]} if (part := chat.as_dict(record.get("part"))) else record]


def _is_pi(record: JsonObject) -> bool:
    return record.get("type") == "session" and record.keys() >= {"id", "cwd", "timestamp"}


def _pi(record: JsonObject, position: int) -> Rewritten:
    message = chat.as_dict(record.get("message"))
    if record.get("type") not in ("message", "message_end"):  # Its JSON mode tells each message many times.
        return [] if message else [Note("keep", chat.rest(record, "messages"))]
    if chat.as_dict(message.get("details")).get("status") == "error":  # OpenClaw does not set the flag.
        message["isError"] = True
    if message.get("model") == "gateway-injected":  # OpenClaw's own notice, in the model's name.
        message["role"] = "system"
    return [record] if message.get("role") in ("system", "user", "assistant", "toolResult") else [Note("keep", record)]


_agent = partial(Runtime, is_live=True)
_OPENCLAW_CONTEXT = re.compile(r"(?:\[[^\]]{1,60}\] )?OpenClaw runtime context")
_SESSION_IDS = ("sessionId", "session_id")
RUNTIMES = (
    _agent("gemini-cli", "Gemini CLI", _is_gemini, _gemini, run=_SESSION_IDS, injected=_GEMINI_CONTEXT),
    _agent("qwen-code", "Qwen Code", _is_qwen, _qwen, run=_SESSION_IDS, keys=("uuid",), parent_key="parentUuid"),
    _agent("copilot-cli", "Copilot CLI", _is_copilot, _copilot, run=("data.sessionId",)),
    _agent("cursor", "Cursor", _is_cursor, _cursor, logs_results=False),
    _agent("cursor-stream", "the output of cursor-agent", _is_cursor_stream, _cursor, run=("session_id",)),
    _agent("opencode", "OpenCode", _is_opencode, _opencode, run=("info.id", "sessionID"), keys=("info.id", "part.id")),
    _agent("pi", "pi or OpenClaw", _is_pi, _pi, run=("id",), parent_key="parentId", injected=_OPENCLAW_CONTEXT),
)
