"""The real OpenTelemetry SDK and exporter, against a running server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from tests.formats.spans import model, request, span


@pytest.mark.parametrize(
    ("processor", "compression"),
    [(SimpleSpanProcessor, Compression.NoCompression), (BatchSpanProcessor, Compression.Gzip)],
)
def test_an_instrumented_agent(server, processor, compression):
    api, run = server.api(), f"chat-{compression.value}"
    provider = TracerProvider()
    provider.add_span_processor(
        processor(OTLPSpanExporter(f"{server.url}/v1/traces", headers=api.headers, compression=compression))
    )

    def traced(operation, **attributes):
        attributes = {"operation.name": operation, "conversation.id": run} | attributes
        named = {f"gen_ai.{key}": value for key, value in attributes.items()}
        return provider.get_tracer("agent").start_as_current_span(operation, attributes=named)

    with traced("invoke_agent", **{"agent.name": "billing", "usage.input_tokens": 120}):
        with traced("chat", **{"usage.input_tokens": 120, "usage.output_tokens": 8, "request.top_p": float("nan")}):
            pass
        refund = {"tool.name": "refund", "tool.call.id": "c1", "tool.call.arguments": '{"order": 7}'}
        with pytest.raises(TimeoutError), traced("execute_tool", **refund):
            raise TimeoutError("the bank did not answer")
    provider.shutdown()

    view = api.read(f"runs/{run}/state")
    assert view["calls"] == [
        {"id": "c1", "tool": "refund", "args": {"order": 7}, "status": "failed", "error": "the bank did not answer"}
    ]
    assert (view["status"], view["usage"]) == ("completed", {"input_tokens": 120, "output_tokens": 8})
    assert api.read(f"runs/{run}")["name"] == "billing"


def test_requests_that_race_for_a_new_trace_agree_on_its_run(server):
    api = server.api()

    def export(number):
        body = request(span(number, {"session.id": f"race-{number}"}, parent=99, trace=5), model(number + 10, trace=5))
        return server.http.post("/v1/traces", content=body, headers=api.headers | {"Content-Type": "application/json"})

    with ThreadPoolExecutor(6) as pool:
        assert {response.status_code for response in pool.map(export, range(1, 7))} == {200}

    (run,) = [each["run"] for each in api.read("runs")["runs"] if each["run"].startswith("race-")]
    assert api.read(f"runs/{run}/state")["usage"]["input_tokens"] == 60
