"""Sends the OpenTelemetry spans that begin inside a `Run` to that run. Without the SDK, all of this does nothing."""

from __future__ import annotations

import concurrent.futures
import functools
import importlib
from contextvars import ContextVar
from typing import Any

from .drivers import in_thread

_LONGEST_FLUSH = 0.5
_MARKS = "_foldline_attributes"
_SKIPPED, _GATES = "foldline.gate_skipped", "foldline.gates"  # Each holds one line for each gate.
_MOST_LINES = _DEEPEST = 32

run_id: ContextVar[str | None] = ContextVar("foldline_run", default=None)
_started: ContextVar[tuple[Any, ...]] = ContextVar("foldline_spans", default=())


@functools.cache
def _api() -> Any:
    """Patch the SDK's `Span`, and return `opentelemetry.trace`. None if it is not installed.

    A span processor would reach one provider, and frameworks are often given their own. The attributes are set at the
    end, since a span that has too many drops its oldest. Read against opentelemetry-sdk 1.46.
    """
    try:
        span_class = importlib.import_module("opentelemetry.sdk.trace").Span
    except ImportError:
        return None
    start, end = span_class.start, span_class.end

    @functools.wraps(start)
    def starting(span: Any, *args: Any, **kwargs: Any) -> None:
        if run := run_id.get():
            setattr(span, _MARKS, {"foldline.run": run, "foldline.scope": "span"})
            _started.set((*(each for each in _started.get()[-_DEEPEST:] if each.is_recording()), span))
        start(span, *args, **kwargs)

    @functools.wraps(end)
    def ending(span: Any, *args: Any, **kwargs: Any) -> None:
        if (marks := getattr(span, _MARKS, None)) and span.is_recording():
            run = span.attributes.get("foldline.run", marks["foldline.run"])
            span.set_attributes({name: value for name, value in marks.copy().items() if value} | {"foldline.run": run})
        end(span, *args, **kwargs)

    span_class.start, span_class.end = starting, ending
    return importlib.import_module("opentelemetry.trace")


def enter(run: str) -> None:
    _api()
    run_id.set(run)


def span_id() -> str | None:
    """The id of the span that the program is inside."""
    span = run_id.get() and _api() and _api().get_current_span()
    return f"{span.get_span_context().span_id:016x}" if span and span.is_recording() else None


def set_skipped(tool: str, call_id: str | None) -> None:
    """Say on a tool's span that its gate has run nothing, and whose outcome it gave instead. None takes that back."""
    for marks in _marks_around():
        others = [line for line in _lines(marks, _SKIPPED) if line.rpartition(" ")[0] != tool]
        _set_lines(marks, _SKIPPED, [*others, f"{tool} {call_id}"] if call_id else others)


def note_gate(id: str) -> None:
    """Say on the spans that the program is inside that it asks for approval, by the id of the request or its step."""
    for marks in _marks_around():
        _set_lines(marks, _GATES, [*_lines(marks, _GATES), id])


def _marks_around() -> list[dict[str, str]]:
    # Instrumentations that work by callbacks, as LangChain's do, never make their span the current one.
    spans = (*_started.get(), _api().get_current_span()) if run_id.get() and _api() else ()
    return [marks for span in spans if (marks := getattr(span, _MARKS, None))]


def _lines(marks: dict[str, str], name: str) -> list[str]:
    return marks[name].split("\n") if marks.get(name) else []


def _set_lines(marks: dict[str, str], name: str, lines: list[str]) -> None:
    marks[name] = "\n".join(list(dict.fromkeys(lines))[-_MOST_LINES:])


def flush() -> None:
    """Give the global provider a moment to export, so that a reviewer sees what led to a request."""
    provider = _started.get() and _api().get_tracer_provider()
    if hasattr(provider, "force_flush"):
        concurrent.futures.wait([in_thread(provider.force_flush)], _LONGEST_FLUSH)
