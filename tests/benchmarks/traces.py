"""OTLP ingest and the page of a large trace, beside the bare limit and the peers that are named."""

import hashlib
import sqlite3
import statistics
import tempfile
import time
from contextlib import ExitStack, closing
from functools import partial

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from playwright.sync_api import sync_playwright

from tests.benchmarks import viewers, workloads
from tests.benchmarks.tools import fresh_server, report, seconds
from tests.support.browser import FLAGS, find_chromium

SCRIPT_BYTES = """performance.getEntriesByType("resource")
    .filter((entry) => /\\.m?js($|\\?)/.test(entry.name)).reduce((sum, entry) => sum + entry.encodedBodySize, 0)"""
SHOWN = """([selector, text]) => [...document.querySelectorAll(selector)]
    .some((row) => row.textContent.includes(text) && row.checkVisibility()) && performance.now()"""


def bare_limit(bodies):
    """The least that any durable, hashed store must do in one Python process."""
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/bare")) as database:
        database.executescript(
            "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
            "CREATE TABLE spans (trace, id, line, hash, UNIQUE (trace, id))"
        )
        began, chain = time.perf_counter(), hashlib.sha256()
        for body in bodies:
            rows = []
            for span in ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans:
                fields = {pair.key: pair.value.string_value or pair.value.int_value for pair in span.attributes}
                line = msgspec.json.encode([span.name, span.start_time_unix_nano, fields])
                chain.update(line)
                rows.append((span.trace_id.hex(), span.span_id.hex(), line.decode(), chain.digest()))
            with database:
                database.executemany("INSERT INTO spans VALUES (?, ?, ?, ?)", rows)
        return time.perf_counter() - began


def time_page(viewer, trace):
    """From navigation until a tool call's row shows, in a new browser."""
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=find_chromium(), args=FLAGS) as browser,
    ):
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.context.add_cookies(viewer.cookies)
        page.goto(viewer.page_of(trace), wait_until="commit")
        shown = page.wait_for_function(SHOWN, arg=[viewer.rows, viewer.row_text], timeout=300_000).json_value()
        page.wait_for_timeout(1000)
        elements = page.evaluate("document.querySelectorAll('*').length")
        return {"visible_ms": shown, "elements": elements, "JavaScript_KB": page.evaluate(SCRIPT_BYTES) / 1000}


def measure_ingest(measured, traces, each):
    """Gives the last trace that each viewer took."""
    rates, last = {}, {}
    for turn in range(max(viewer.rounds for viewer in measured)):
        bodies, trace = workloads.otlp_requests(traces, each, f"{traces}-{turn}")
        rates.setdefault("bare_limit", []).append(traces * each / bare_limit(bodies))
        for viewer in (viewer for viewer in measured if turn < viewer.rounds):
            taken, last[viewer] = seconds(partial(viewer.ingest, bodies, traces * each)), trace
            rates.setdefault(type(viewer).__name__, []).append(traces * each / taken)
    report(f"Spans a second, {traces} × {each:,}", **{name: statistics.median(found) for name, found in rates.items()})
    return last


def otlp(options):
    with ExitStack() as stack:
        ours = viewers.Foldline(stack.enter_context(fresh_server()))
        peers = {viewers.mlflow: options.mlflow, viewers.phoenix: options.phoenix}
        measured = [ours, *(stack.enter_context(start(path.absolute())) for start, path in peers.items() if path)]
        for viewer in measured:
            viewer.ingest(workloads.otlp_requests(2, 50, "warm")[0], 100)
        measure_ingest(measured, 100, 50)
        for viewer, trace in measure_ingest(measured, 1, 10_000).items():
            # A peer may take most of a minute, so it is timed once.
            loads = [time_page(viewer, trace) for _ in range(3 if viewer is ours else 1)]
            middle = sorted(loads, key=lambda load: load["visible_ms"])[len(loads) // 2]
            report(f"{type(viewer).__name__}: the page of 10,000 spans", **middle)
