"""Reads how a call ended from what a host or an MCP server says. Each function gives a `tool.result`'s data."""

from __future__ import annotations

import re
from typing import Any

from ..values import Json, present

# Gemini CLI 0.72 puts these lines after a command's output, and leaves out an exit code of 0.
_GEMINI_FOOTER = re.compile(
    r"(?:\nExit Code: (?P<code>-?\d+))?(?:\nSignal: (?P<signal>\w+))?"
    r"(?:\nBackground PIDs: [\d, ]+)?\nProcess Group PGID: \d+\Z"
)
_GEMINI_WRAPPER = re.compile(r"<untrusted_context[^>]*>\n(.*)\n</untrusted_context>.*", re.DOTALL)
_GEMINI_CANCELLED = re.compile(r"Command was (automatically )?cancelled[^\n]*?\.(?= |$)")


def succeeded(result: Any) -> Json:
    return {"ok": True, "result": result}


def failed(error: Any, result: Any = None) -> Json:
    return present(ok=False, error=error, result=result)


def unknown(why: str, result: Any = None) -> Json:
    return present(outcome="unknown", reason=why, result=result)


def returned(why: str, result: Any) -> Json:
    """The host says that the call ran, but not whether it succeeded. Unlike one that was lost, it is not in doubt."""
    return {**unknown(why, result), "returned": True}


def of_mcp(result: Any) -> Json:
    return failed(result) if isinstance(result, dict) and result.get("isError") else succeeded(result)


def of_claude_code(event: Json) -> Json:
    if event.get("hook_event_name") == "PostToolUseFailure":
        return failed(event.get("error"))
    args, response = event.get("tool_input"), event.get("tool_response")
    if _field(args, "run_in_background") or _field(response, "backgroundTaskId"):
        return returned("It went on in the background.", response)
    return succeeded(response)


def of_codex(event: Json) -> Json:
    tool, response = event.get("tool_name"), event.get("tool_response")
    if tool == "Bash":  # The response is the command's own output, so nothing in it can be believed.
        return returned("Codex does not give hooks a command's exit code.", response)
    if tool == "apply_patch" and (code := re.match(r"Exit code: ([1-9]\d*)", str(response))):
        return failed(f"The patch exited with {code[1]}.", response)
    return of_mcp(response)


def of_gemini(event: Json) -> Json:
    response = event.get("tool_response")
    if error := _field(response, "error"):
        return failed(error)
    if event.get("tool_name") != "run_shell_command":
        return succeeded(response)
    text = str(_field(response, "llmContent"))
    if wrapped := _GEMINI_WRAPPER.fullmatch(text):
        text = wrapped[1]
    if cancelled := _GEMINI_CANCELLED.match(text):
        return failed(cancelled[0], response)
    # Take the output off first, since its last lines may look like the footer's.
    footer = _GEMINI_FOOTER.search(text.removeprefix(f"Output: {_field(response, 'returnDisplay')}"))
    if footer is None:  # It went to the background, or a model summarised the output.
        return returned("Gemini CLI did not say how the command ended.", response)
    if footer["signal"]:
        return failed(f"The command was ended by signal {footer['signal']}.", response)
    if footer["code"]:
        return failed(f"The command exited with {footer['code']}.", response)
    return succeeded(response)


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, dict) else None
