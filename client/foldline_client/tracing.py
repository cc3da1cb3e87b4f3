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
_SKIPPED = "foldline.gate_skipped"

run_id: ContextVar[str | None] = ContextVar("foldline_run", default=None)
_last_started: ContextVar[Any] = ContextVar("foldline_span", default=None)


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
            _last_started.set(span)
        start(span, *args, **kwargs)

    @functools.wraps(end)
    def ending(span: Any, *args: Any, **kwargs: Any) -> None:
        if (marks := getattr(span, _MARKS, None)) and span.is_recording():
            span.set_attributes(marks | {"foldline.run": span.attributes.get("foldline.run", marks["foldline.run"])})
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
    # Instrumentations that work by callbacks, as LangChain's do, never make their span the current one.
    for span in (_api().get_current_span(), _last_started.get()) if run_id.get() and _api() else ():
        if (marks := getattr(span, _MARKS, None)) is None:
            continue
        if call_id:
            marks.setdefault(_SKIPPED, f"{tool} {call_id}")
        elif marks.get(_SKIPPED, "").rpartition(" ")[0] == tool:
            del marks[_SKIPPED]


def flush() -> None:
    """Give the global provider a moment to export, so that a reviewer sees what led to a request."""
    provider = _last_started.get() and _api().get_tracer_provider()
    if hasattr(provider, "force_flush"):
        concurrent.futures.wait([in_thread(provider.force_flush)], _LONGEST_FLUSH)
