"""The prompt that the OpenAI Agents SDK sends, which is after dynamic instructions and input filters."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from agents import FunctionTool
from agents.run_internal import run_loop

from ..prompts import prompt_of
from ..values import Json, present, to_json

_NOT_SENT = ("retry", "timeout", "preserve_raw_usage")
_HOSTED_FIELDS = ("tool_config", "vector_store_ids", "max_num_results", "filters", "user_location", "description")

# The arguments of the request that is being made, and then its `model` and `settings`.
_request: ContextVar[Json | None] = ContextVar("foldline_request", default=None)


def prompt_in(system_prompt: str | None, items: list[Any], objects: Mapping[str, Any]) -> dict[str, list[Json]]:
    messages = [{"role": "system", "content": system_prompt}] * bool(system_prompt) + items
    if (request := _request.get()) is None or "settings" not in request:
        return prompt_of(messages, objects=objects)
    tools = [_tool(tool) for tool in request["all_tools"]]
    for each in request["handoffs"]:
        tools.append(_function(each.tool_name, each.tool_description, each.input_json_schema, each.strict_json_schema))
    return prompt_of(messages, tools, _settings(request), objects)


def model_in_use() -> str | None:
    """The model's name if the run's configuration chose it, or a default, and not the agent."""
    request = _request.get() or {}
    name = getattr(request.get("model"), "model", None) or getattr(request.get("run_config"), "model", None)
    return name if isinstance(name, str) else None


def _settings(request: Json) -> Json:
    settings = {key: value for key, value in to_json(request["settings"]).items() if key not in _NOT_SENT}
    schema, tracker = request["output_schema"], request["server_conversation_tracker"]
    if schema and not schema.is_plain_text():
        output = {"name": "final_output", "strict": schema.is_strict_json_schema(), "schema": schema.json_schema()}
        settings["response_format"] = {"type": "json_schema", "json_schema": output}
    if tracker:
        settings |= {"previous_response_id": tracker.previous_response_id, "conversation_id": tracker.conversation_id}
    return settings | {"prompt": request["prompt_config"]}


def _tool(tool: Any) -> Json:
    if isinstance(tool, FunctionTool):
        return _function(tool.name, tool.description, tool.params_json_schema, tool.strict_json_schema)
    return present(type=tool.name, **{name: getattr(tool, name, None) for name in _HOSTED_FIELDS})


def _function(name: str, description: str, schema: Json, is_strict: bool) -> Json:
    function = {"name": name, "description": description, "parameters": schema, "strict": is_strict}
    return {"type": "function", "function": function}


@functools.cache
def patch_requests() -> None:
    """Note each request's tools, model and settings. `on_llm_start` is given none of them (0.28)."""
    loop: Any = run_loop
    ask, signature = loop.get_new_response, inspect.signature(loop.get_new_response)

    @functools.wraps(ask)
    async def asking(*args: Any, **options: Any) -> Any:
        token = _request.set(dict(signature.bind(*args, **options).arguments))
        try:
            return await ask(*args, **options)
        finally:
            _request.reset(token)

    def noting(name: str, make: Any) -> Any:
        @functools.wraps(make)
        def making(*args: Any, **options: Any) -> Any:
            made = make(*args, **options)
            if (request := _request.get()) is not None:
                request[name] = made
            return made

        return making

    stream, stream_signature = loop.run_single_turn_streamed, inspect.signature(loop.run_single_turn_streamed)

    @functools.wraps(stream)
    async def streaming(*args: Any, **options: Any) -> Any:
        given = stream_signature.bind(*args, **options).arguments
        token = _request.set({"server_conversation_tracker": None, "is_streamed": True, **given})
        try:
            return await stream(*args, **options)
        finally:
            _request.reset(token)

    def parts(make: Any, read: Callable[[Any, Json], Json]) -> Any:
        """A streamed turn makes the parts of its request itself."""

        @functools.wraps(make)
        def making(*args: Any, **options: Any) -> Any:
            made, request = make(*args, **options), _request.get() or {}
            if request.get("is_streamed") and "settings" not in request:
                request |= read(made, options)
            return made

        return making

    loop.get_new_response, loop.run_single_turn_streamed = asking, streaming
    loop.get_output_schema = parts(loop.get_output_schema, lambda made, _: {"output_schema": made})
    loop.get_model_settings = parts(loop.get_model_settings, lambda _, given: {"prompt_config": given.get("prompt")})
    loop.resolve_tool_name_collisions = parts(
        loop.resolve_tool_name_collisions, lambda made, _: {"all_tools": made[0], "handoffs": made[1]}
    )
    loop.get_model = noting("model", loop.get_model)
    loop.maybe_reset_tool_choice = noting("settings", loop.maybe_reset_tool_choice)
