"""Reads the OpenAI Agents SDK's tool calls, so that a request and the call that it is about say the same."""

from __future__ import annotations

from typing import Any, NamedTuple

from agents import ToolApprovalItem
from openai.types.responses import ResponseFunctionShellToolCall

from .. import hints
from ..values import Json, to_json
from .desk import parsed_args


class ToolCall(NamedTuple):
    name: str
    args: Any
    id: str
    namespace: str | None = None  # A `tool_namespace`, or a hosted MCP server's label.

    @property
    def tool(self) -> str:
        return f"{self.namespace}.{self.name}" if self.namespace else self.name


def paused_call(item: ToolApprovalItem) -> ToolCall:
    name = item.name or "tool"
    # The SDK gives a deferred tool its own name as a namespace, and leaves that out of the qualified name.
    namespace = item.tool_namespace if item.qualified_name != name else None
    args = _item_args(item.raw_item) if item.arguments is None else parsed_args(item.arguments)
    raw = to_json(item.raw_item)
    server = raw.get("server_label") or (raw.get("provider_data") or {}).get("server_label")
    return ToolCall(name, args, item.call_id or "", server or namespace)


def function_call(context: Any, name: str) -> ToolCall:
    """The call that a hook's `ToolContext` is about."""
    namespace = getattr(context, "tool_namespace", None)
    args = parsed_args(getattr(context, "tool_arguments", None))
    return ToolCall(name, args, str(getattr(context, "tool_call_id", name)), None if namespace == name else namespace)


def hosted_call(item: Any) -> ToolCall:
    """An `mcp_call` of a model's reply, which OpenAI has already run."""
    return ToolCall(item.name, parsed_args(item.arguments), item.approval_request_id or item.id, item.server_label)


def hints_of(tool: Any) -> Any:
    """The annotations of the function behind a `function_tool`. Its JSON Schema does not tell a `Decimal` from text."""
    function = getattr(tool, "__wrapped__", None)
    return hints.of_parameters(function) if function else Any


def paused_tool(item: ToolApprovalItem, call: ToolCall) -> Any:
    return next((tool for tool in item.agent.tools if getattr(tool, "qualified_name", None) == call.tool), None)


def failure_of(output: Any) -> str | None:
    """Why a shell or patch call failed, going by its output item. None if it did not."""
    raw = to_json(output.raw_item)
    parts = raw.get("output") if raw.get("type") == "shell_call_output" else ()
    outcomes = [part.get("outcome") or {} for part in parts or ()]
    has_bad_exit = any(each.get("type") == "timeout" or each.get("exit_code") for each in outcomes)
    return (str(output.output) or "It failed.") if raw.get("status") == "failed" or has_bad_exit else None


def _item_args(raw_item: Any) -> Json:
    """A shell or patch call has no `arguments`: what it will do is in the item itself."""
    if isinstance(raw_item, dict) and raw_item.get("type") == "shell_call":
        # A saved state gives it back without its unset fields, which would make it another request.
        raw_item = ResponseFunctionShellToolCall.construct(**raw_item)
    return {name: value for name, value in to_json(raw_item).items() if name not in ("id", "call_id", "status")}
