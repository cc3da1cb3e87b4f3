"""Made-up agent runs, the same on every call."""

import json
import random
import time

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

TOOLS = ("find_order", "read_account", "check_stock", "send_refund", "write_reply")
_dice = random.Random(0)
_WORDS = ["".join(_dice.choices("etaoinshrdlucmfwyp", k=_dice.randint(2, 9))) for _ in range(5000)]
# Word frequencies fall off as they do in real text, which matters to the search index.
_TEXT = " ".join(_dice.choices(_WORDS, [1 / rank for rank in range(1, 5001)], k=300_000))


def text(dice, length):
    start = _TEXT.index(" ", dice.randrange(len(_TEXT) - length - 20)) + 1
    return _TEXT[start : start + length]


def events(count, size=500, seed=0):
    """Turns of four events of about `size` bytes. Each result writes one of 200 items, so the state stays one size."""
    dice = random.Random(seed)
    for number in range(count):
        turn = number // 4
        event = {"id": f"e{number}", "time": 1772357400 + number / 8, "actor": f"agent-{turn % 3}"}
        if number % 4 == 0:
            event |= {"type": "message", "data": {"role": "user", "content": text(dice, size - 120)}}
        elif number % 4 == 1:
            usage = {"input_tokens": dice.randint(200, 4000), "output_tokens": dice.randint(20, 600)}
            event |= {"type": "model.responded", "data": {"content": text(dice, size - 170), "usage": usage}}
        elif number % 4 == 2:
            data = {"tool": dice.choice(TOOLS), "args": {"query": text(dice, size - 170)}}
            event |= {"type": "tool.called", "correlation_id": f"c{turn}", "data": data}
        else:
            change = {"merge": {"turn": turn, "items": {f"item{turn % 200}": {"count": turn}}}}
            data = {"ok": True, "result": text(dice, size - 230)}
            event |= {"type": "tool.result", "correlation_id": f"c{turn}", "data": data, "change": change}
        yield event


def batches(count, size=500, seed=0):
    lines = [json.dumps(event) for event in events(count, seed=seed)]
    return ["\n".join(lines[start : start + size]).encode() for start in range(0, count, size)]


def write_events(path, total_bytes, size):
    with path.open("w") as file:
        file.writelines(json.dumps(event) + "\n" for event in events(total_bytes // size, size))


def write_langgraph(path, steps):
    """A state history in which every checkpoint repeats all earlier messages."""
    dice = random.Random(0)
    messages = [{"type": "ai", "id": f"m{step}", "content": text(dice, 300)} for step in range(steps)]
    with path.open("w") as file:
        for step in reversed(range(steps)):
            config = {"configurable": {"thread_id": path.stem, "checkpoint_ns": "", "checkpoint_id": f"c{step:06}"}}
            snapshot = {"values": {"messages": messages[: step + 1]}, "next": ["agent"], "config": config}
            file.write(json.dumps(snapshot | {"metadata": {"step": step}, "tasks": [], "parent_config": None}) + "\n")


def _span_content(dice, number, is_root):
    def said(role, length):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": text(dice, length)}]}])

    talk = {"gen_ai.input.messages": said("user", 340), "gen_ai.output.messages": said("assistant", 200)}
    if is_root:
        return "invoke_agent helpdesk", {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": "helpdesk",
            **talk,
        }
    if number % 2 == 0:
        usage = {
            "gen_ai.usage.input_tokens": dice.randint(200, 4000),
            "gen_ai.usage.output_tokens": dice.randint(20, 600),
        }
        model = {"gen_ai.provider.name": "openai", "gen_ai.request.model": "small", "gen_ai.response.model": "small"}
        return "chat small", {"gen_ai.operation.name": "chat", **model, **usage, **talk}
    tool = dice.choice(TOOLS)
    return f"execute_tool {tool}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": f"call_{dice.randbytes(8).hex()}",
        "gen_ai.tool.call.arguments": json.dumps({"query": text(dice, 180)}),
        "gen_ai.tool.call.result": json.dumps({"rows": [{"id": row, "note": text(dice, 170)} for row in range(3)]}),
    }


def otlp_requests(traces, spans_each, seed):
    """Protobuf bodies of 512 spans, each trace's root last as exporters send them, and the last trace's id."""
    dice, requests, sent = random.Random(seed), [], 0
    for _ in range(traces):
        trace, root, began = dice.randbytes(16), dice.randbytes(8), time.time_ns() - spans_each * 10**9
        for number in range(spans_each):
            if sent % 512 == 0:
                requests.append(ExportTraceServiceRequest())
                resource = requests[-1].resource_spans.add()
                resource.resource.attributes.add(key="service.name", value={"string_value": "helpdesk"})
                spans = resource.scope_spans.add().spans
            is_root = number == spans_each - 1
            name, attributes = _span_content(dice, number, is_root)
            ids = {"span_id": root} if is_root else {"span_id": dice.randbytes(8), "parent_span_id": root}
            span = spans.add(trace_id=trace, name=name, status={"code": 1}, **ids)
            span.start_time_unix_nano = began if is_root else began + number * 10**9 + 1000
            span.end_time_unix_nano = began + number * 10**9 + dice.randint(10**7, 10**9)
            for key, value in (attributes | {"gen_ai.conversation.id": trace.hex()}).items():
                span.attributes.add(key=key, value={"string_value" if isinstance(value, str) else "int_value": value})
            sent += 1
    return [request.SerializeToString() for request in requests], trace.hex()
