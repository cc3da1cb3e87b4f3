"""Foldline and its peers behind one interface: take spans until all are readable, and name a trace's page."""

import os
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import httpx

from tests.benchmarks.tools import report, seconds
from tests.support.postgres import free_port
from tests.support.servers import eventually

PROTOBUF = {"Content-Type": "application/x-protobuf"}


class Foldline:
    rows, row_text, rounds = ".entry", "find_order", 3

    def __init__(self, server):
        self.server = server
        self.cookies = [{"name": "foldline_session", "value": server.site.sessions["viewer"], "url": server.url}]

    def ingest(self, bodies, spans):
        """A 200 means committed and readable, so there is nothing more to wait for."""
        post_all(self.server.http, bodies, self.server.api().headers)

    def page_of(self, trace):
        return f"{self.server.url}/p/default/runs/{trace}/"


class MLflow:
    rows, row_text, rounds, cookies = '[data-testid^="timeline-tree-node-"]', "execute_tool", 3, []

    def __init__(self, http):
        self.http, self.experiment = http, None

    def ingest(self, bodies, spans):
        created = self.http.post("/api/2.0/mlflow/experiments/create", json={"name": str(time.time_ns())})
        self.experiment = created.json()["experiment_id"]
        post_all(self.http, bodies, {"x-mlflow-experiment-id": self.experiment})
        eventually(lambda: self._count() >= spans, 300)

    def _count(self):
        query = {"experiment_ids": [self.experiment], "view_type": "SPANS", "metric_name": "span_count"}
        reply = self.http.post(
            "/api/3.0/mlflow/traces/metrics", json=query | {"aggregations": [{"aggregation_type": "COUNT"}]}
        )
        return sum(int(point["values"]["COUNT"]) for point in reply.json().get("data_points", ()))

    def page_of(self, trace):
        return f"{self.http.base_url}/#/experiments/{self.experiment}/traces?selectedEvaluationId=tr-{trace}"


class Phoenix:
    # One round, since it takes minutes.
    rows, row_text, rounds, cookies = '[data-testid="trace-tree"]', "execute_tool", 1, []

    def __init__(self, http):
        self.http, self.project = http, None

    def ingest(self, bodies, spans):
        created = self.http.post("/v1/projects", json={"name": f"p{time.time_ns()}"}).json()["data"]
        self.project = created["id"]
        post_all(self.http, bodies, {"x-project-name": created["name"]})
        # It answers before it stores. Asking once a second takes little from it.
        eventually(lambda: self._count() >= spans or time.sleep(1), 600)

    def _count(self):
        query = f'{{ node(id: "{self.project}") {{ ... on Project {{ recordCount }} }} }}'
        return self.http.post("/graphql", json={"query": query}).json()["data"]["node"]["recordCount"]

    def page_of(self, trace):
        return f"{self.http.base_url}/projects/{self.project}/traces/{trace}"


def post_all(http, bodies, headers):
    for body in bodies:
        http.post("/v1/traces", content=body, headers=headers | PROTOBUF).raise_for_status()


def mlflow(program):
    """One worker and no job runners, which suits a small machine."""
    port = free_port()
    line = [program, "server", "--host=127.0.0.1", f"--port={port}", "--workers=1"]
    env = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    return _started(MLflow, [*line, "--backend-store-uri=sqlite:///mlflow.db"], port, env)


# Its gRPC port would be open on every address, and is not measured.
_PHOENIX_WITHOUT_GRPC = """from unittest import mock
from phoenix.server import grpc_server, main
with mock.patch.object(grpc_server.GrpcServer, "__aenter__", mock.AsyncMock()):
    main.main()"""


def phoenix(program):
    port = free_port()
    settings = {"HOST": "127.0.0.1", "PORT": str(port), "ALLOWED_SANDBOX_PROVIDERS": "NONE"}
    settings |= {"TELEMETRY_ENABLED": "false", "ALLOW_EXTERNAL_RESOURCES": "false", "DISABLE_AGENT_ASSISTANT": "true"}
    env = {f"PHOENIX_{name}": value for name, value in settings.items()} | {"FASTMCP_CHECK_FOR_UPDATES": "off"}
    return _started(Phoenix, [program.with_name("python"), "-c", _PHOENIX_WITHOUT_GRPC, "serve"], port, env)


@contextmanager
def _started(viewer, line, port, env):
    """On loopback, in a folder of its own, and with nothing sent anywhere."""
    with (
        tempfile.TemporaryDirectory() as folder,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=300) as http,
    ):
        env = env | {"PATH": f"{line[0].parent}:/usr/bin:/bin", "HOME": folder, "DO_NOT_TRACK": "true"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

        def answers():
            with suppress(httpx.TransportError):
                return http.get("/").status_code == 200

        with subprocess.Popen(line, env=env, cwd=folder, start_new_session=True, **quiet) as process:
            try:
                report(f"{viewer.__name__}: first start", seconds=seconds(lambda: eventually(answers, 180)))
                yield viewer(http)
            finally:
                os.killpg(process.pid, signal.SIGKILL)
