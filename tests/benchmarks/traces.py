"""OTLP ingest and the page of a large trace, beside the bare limit and, with --mlflow, beside MLflow."""

import hashlib
import os
import signal
import sqlite3
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress

import httpx
import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from playwright.sync_api import sync_playwright

from tests.benchmarks import workloads
from tests.benchmarks.tools import fresh_server, report, seconds
from tests.support.browser import FLAGS, find_chromium
from tests.support.postgres import free_port
from tests.support.servers import eventually

SHAPES = ((100, 50), (1, 10_000))
ROUNDS = 3
PROTOBUF = {"Content-Type": "application/x-protobuf"}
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


class Foldline:
    rows, row_text = ".entry", "find_order"

    def __init__(self, server):
        self.server = server
        self.cookies = [{"name": "foldline_session", "value": server.site.sessions["viewer"], "url": server.url}]

    def ingest(self, bodies, spans):
        """A 200 means committed and readable, so there is nothing more to wait for."""
        for body in bodies:
            self.server.http.post(
                "/v1/traces", content=body, headers=self.server.api().headers | PROTOBUF
            ).raise_for_status()

    def page_of(self, trace):
        return f"{self.server.url}/p/default/runs/{trace}/"


class MLflow:
    rows, row_text, cookies = '[data-testid^="timeline-tree-node-"]', "execute_tool", []

    def __init__(self, http):
        self.http, self.experiment = http, None

    def ingest(self, bodies, spans):
        created = self.http.post("/api/2.0/mlflow/experiments/create", json={"name": str(time.time_ns())})
        self.experiment = created.json()["experiment_id"]
        headers = PROTOBUF | {"x-mlflow-experiment-id": self.experiment}
        for body in bodies:
            self.http.post("/v1/traces", content=body, headers=headers).raise_for_status()
        eventually(lambda: self._count() >= spans, 300)

    def _count(self):
        query = {"experiment_ids": [self.experiment], "view_type": "SPANS", "metric_name": "span_count"}
        reply = self.http.post(
            "/api/3.0/mlflow/traces/metrics", json=query | {"aggregations": [{"aggregation_type": "COUNT"}]}
        )
        return sum(int(point["values"]["COUNT"]) for point in reply.json().get("data_points", ()))

    def page_of(self, trace):
        return f"{self.http.base_url}/#/experiments/{self.experiment}/traces?selectedEvaluationId=tr-{trace}"


@contextmanager
def mlflow_server(program):
    """One worker and no job runners, which suits a small machine, and with nothing sent anywhere."""
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as http,
    ):
        env = {"PATH": f"{program.parent}:/usr/bin:/bin", "HOME": folder, "MLFLOW_MODEL_CATALOG_URI": ""}
        env |= {
            "MLFLOW_DISABLE_TELEMETRY": "true",
            "DO_NOT_TRACK": "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        line = [program, "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
        line.append(f"--backend-store-uri=sqlite:///{folder}/mlflow.db")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

        def answers():
            with suppress(httpx.TransportError):
                return http.get("/").status_code == 200

        with subprocess.Popen(line, env=env, cwd=folder, start_new_session=True, **quiet) as process:
            try:
                report("MLflow: first start", seconds=seconds(lambda: eventually(answers, 180)))
                yield MLflow(http)
            finally:
                os.killpg(process.pid, signal.SIGKILL)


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


def otlp(options):
    with ExitStack() as stack:
        viewers = [Foldline(stack.enter_context(fresh_server()))]
        if options.mlflow:
            viewers.append(stack.enter_context(mlflow_server(options.mlflow.absolute())))
        for viewer in viewers:
            viewer.ingest(workloads.otlp_requests(2, 50, "warm")[0], 100)
        for traces, each in SHAPES:
            rates = {}
            for turn in range(ROUNDS):
                bodies, trace = workloads.otlp_requests(traces, each, f"{traces}-{turn}")
                rates.setdefault("bare_limit", []).append(traces * each / bare_limit(bodies))
                for viewer in viewers:
                    began = time.perf_counter()
                    viewer.ingest(bodies, traces * each)
                    rates.setdefault(type(viewer).__name__, []).append(traces * each / (time.perf_counter() - began))
            report(
                f"Spans a second, {traces} × {each:,}",
                **{name: statistics.median(found) for name, found in rates.items()},
            )
        for viewer in viewers:
            # A peer that takes most of a minute is timed once.
            loads = [time_page(viewer, trace) for _ in range(ROUNDS if viewer is viewers[0] else 1)]
            middle = sorted(loads, key=lambda load: load["visible_ms"])[len(loads) // 2]
            report(f"{type(viewer).__name__}: the page of 10,000 spans", **middle)
