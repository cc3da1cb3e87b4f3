"""A plain OpenAI loop whose instrumentation sends content as log records: `RUN PORT SIGNAL_TO_SEND_FIRST`."""

import json
import os
import sys

from openai import OpenAI
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
from opentelemetry.sdk._logs import LoggerProvider
from opentelemetry.sdk._logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from foldline_client import Run

run_id, port, first = sys.argv[1:]
os.environ.update(
    OTEL_EXPORTER_OTLP_ENDPOINT=os.environ["FOLDLINE_URL"],
    OTEL_EXPORTER_OTLP_HEADERS=f"Authorization=Bearer%20{os.environ['FOLDLINE_KEY']}",
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true",
)
spans, logs = TracerProvider(), LoggerProvider()
spans.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), schedule_delay_millis=600_000))
logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter(), schedule_delay_millis=600_000))
OpenAIInstrumentor().instrument(tracer_provider=spans, logger_provider=logs)
model = OpenAI(base_url=f"http://127.0.0.1:{port}", api_key="none").chat.completions

with Run(run_id) as run:
    refund = run.gate(lambda order, amount: "refunded", name="refund")
    messages = [{"role": "user", "content": "Refund A."}]
    while (reply := model.create(model="m", messages=messages).choices[0].message).tool_calls:
        (call,) = reply.tool_calls
        result = refund(**json.loads(call.function.arguments))
        messages += [reply.model_dump(exclude_none=True), {"role": "tool", "tool_call_id": call.id, "content": result}]
for provider in (logs, spans) if first == "logs" else (spans, logs):
    provider.force_flush()
print("Flushed.")
