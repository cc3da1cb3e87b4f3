"""Saves an OpenAI agent's `RunState` between starts, with what the adapter needs to go on from it."""

from __future__ import annotations

import inspect
import json
import os
from collections.abc import Awaitable
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from agents import Agent, AgentOutputSchemaBase, RunResult, RunState
from pydantic import TypeAdapter

from ..errors import ConfigurationError
from ..values import Json

T = TypeVar("T")

_NOTES = "foldline"


class StateStore(Protocol):
    """Holds one text, such as a row of a database. Each method may be async."""

    def load(self) -> str | Awaitable[str | None] | None: ...

    def save(self, text: str) -> object: ...

    def delete(self) -> object: ...


class _File:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = Path(path)

    def load(self) -> str | None:
        return self._path.read_text("utf-8") if self._path.exists() else None

    def save(self, text: str) -> None:
        partial = self._path.with_name(f"{self._path.name}.partial")
        partial.touch(0o600)
        partial.write_text(text, "utf-8")
        partial.replace(self._path)

    def delete(self) -> None:
        self._path.unlink(missing_ok=True)


class Saved:
    def __init__(self, store: StateStore) -> None:
        self._store = store

    async def load(self, agent: Agent[Any], context: Any) -> tuple[RunState[Any] | None, Json]:
        if not (text := await _resolved(self._store.load())):
            return None, {}
        saved = json.loads(text)
        notes = saved.pop(_NOTES, {})
        return await RunState.from_string(agent, json.dumps(saved), context_override=context), notes

    async def save(self, state: RunState[Any], notes: Json | None) -> None:
        text = state.to_string()
        await _resolved(self._store.save(json.dumps({**json.loads(text), _NOTES: notes}) if notes else text))

    async def delete(self) -> None:
        await _resolved(self._store.delete())


def saved_in(file: str | os.PathLike[str] | None, store: StateStore | None) -> Saved | None:
    if store is None:
        return Saved(_File(file)) if file else None
    if file:
        raise ConfigurationError("Pass state_file or state_store, and not both.")
    if not all(callable(getattr(store, name, None)) for name in ("load", "save", "delete")):
        raise ConfigurationError("A state_store needs the methods load(), save(text) and delete().")
    return Saved(store)


def ended_result(state: RunState[Any], output: Any) -> RunResult:
    """The result of a turn that an earlier start finished, from its last state and its output as JSON."""
    agent, context = cast("Agent[Any]", state._current_agent), cast("Any", state._context)
    if isinstance(agent.output_type, AgentOutputSchemaBase):
        output = TypeAdapter(getattr(agent.output_type, "output_type", Any)).validate_python(output)
    elif agent.output_type not in (None, str):
        output = TypeAdapter(agent.output_type).validate_python(output)
    return RunResult(
        input=state._original_input,
        new_items=state._session_items,
        raw_responses=state._model_responses,
        final_output=output,
        input_guardrail_results=state._input_guardrail_results,
        output_guardrail_results=state._output_guardrail_results,
        tool_input_guardrail_results=state._tool_input_guardrail_results,
        tool_output_guardrail_results=state._tool_output_guardrail_results,
        context_wrapper=context,
        _last_agent=agent,
    )


async def _resolved(value: T | Awaitable[T]) -> T:
    return cast("T", await value) if inspect.isawaitable(value) else value
