"""Real frameworks under real instrumentations and the gate: a ticket is one run, and nothing in it is told twice."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from uuid import uuid4

import pytest

from .console import CLIENT, approve, edit, eventually, reject
from .forked import fork_server

SET_UPS = [
    (framework, mode) for framework in ("pydantic_ai", "langgraph") for mode in ("full", "gate_only", "function")
]
LOOKUP = ("lookup", {"order": "A"}, "ok")


def refund(amount, status):
    return ("refund", {"order": "A", "amount": amount}, status)


@pytest.fixture(scope="module")
def start():
    with fork_server({"OTEL_SDK_DISABLED": "false", "PYTHONPATH": str(CLIENT)}) as start:
        yield start


def printed(output):
    with output:
        return output.read().splitlines()


def counted(output):
    return json.loads(printed(output)[-1])


def run_ids(console):
    return {run["run"] for run in console.api("/runs?limit=1000")["runs"]}


def outcomes(watched):
    return [each["outcome"] for each in watched.console.api("/approvals")["approvals"] if each["run"] == watched.id]


@pytest.mark.parametrize(("framework", "mode"), SET_UPS)
@pytest.mark.parametrize(
    ("answer", "call", "outcome"),
    [
        (approve, refund(120, "ok"), "succeeded"),
        (edit(amount=60), refund(60, "ok"), "succeeded"),
        (reject, refund(120, "rejected"), None),
    ],
    ids=["approve", "edit", "reject"],
)
def test_a_ticket_is_one_run(watched, start, framework, mode, answer, call, outcome):
    before = run_ids(watched.console)
    watched.answers(answer)
    own = counted(start("tests.traced_agent", framework, watched.id, mode))

    view = watched.view()
    assert run_ids(watched.console) - before == {watched.id}
    assert any("span" in event["data"] for event in watched.events("model.responded"))
    assert (sorted(watched.calls()), watched.findings(), outcomes(watched)) == ([LOOKUP, call], [], [outcome])
    assert [[tool, args] for tool, args, status in sorted(watched.calls()) if status == "ok"] == own["ran"]
    assert (view["status"], view["usage"]) == ("completed", {"input_tokens": own["tokens"], "output_tokens": 3})
    assert sorted(message["content"] for message in view["messages"]) == ["Done.", "Refund A."]
    assert any("span" not in each["data"] for each in watched.events("model.responded")) == (mode == "full")


@pytest.mark.parametrize(("framework", "mode"), SET_UPS)
def test_a_crash_while_waiting_and_a_restart_are_one_run(watched, start, framework, mode):
    before = run_ids(watched.console)
    output = start("tests.traced_agent", framework, watched.id, mode, "crash")
    eventually(watched.pending)
    Path("die").touch()
    first = counted(output)
    watched.answers(approve)
    second = counted(start("tests.traced_agent", framework, watched.id, mode))

    ran = [[tool, args] for tool, args, status in watched.calls() if status == "ok"]
    assert sorted(ran, key=str) == sorted(first["ran"] + second["ran"], key=str)
    assert (run_ids(watched.console) - before, watched.findings()) == ({watched.id}, [])
    assert outcomes(watched).count("succeeded") == 1
    view = watched.view()
    assert (view["status"], view["usage"]["input_tokens"]) == ("completed", first["tokens"] + second["tokens"])


@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph"])
def test_a_result_that_the_gate_reads_back_is_no_second_execution(watched, start, framework):
    watched.answers(edit(amount=60))
    first, second = (counted(start("tests.traced_agent", framework, watched.id, "function")) for _ in range(2))

    assert [tool for tool, _ in first["ran"] + second["ran"]] == ["lookup", "refund", "lookup"]
    assert (watched.findings(), outcomes(watched)) == ([], ["succeeded"])
    assert [call for call in watched.calls() if call != LOOKUP] == [refund(60, "ok"), refund(120, "skipped")]


@pytest.mark.parametrize(
    ("framework", "mode", "calls"),
    [
        ("langgraph", "cents", [refund(120, "delegated"), refund(60, "ok")]),
        ("langgraph", "renamed", [("pay", *refund(60, "ok")[1:]), refund(120, "ok")]),
        ("pydantic_ai", "asks", [refund(60, "ok")]),
    ],
)
def test_a_tool_may_do_more_than_pass_its_arguments_to_the_gate(watched, start, framework, mode, calls):
    watched.answers(edit(amount=60))
    counted(start("tests.traced_agent", framework, watched.id, mode))

    assert sorted(watched.calls(), key=str) == [LOOKUP, *calls]
    assert (watched.findings(), outcomes(watched)) == ([], ["succeeded"])


class Completions(BaseHTTPRequestHandler):
    """Stands in for OpenAI: asks for a refund, or hands over to the tool `ask`, then says that it is done."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        turn = len(request["messages"])
        function = {"name": "refund", "arguments": '{"order": "A", "amount": 120}'}
        if [tool["function"]["name"] for tool in request.get("tools", ())] == ["ask"]:
            function = {"name": "ask", "arguments": '{"input": "Help."}'}
        asks = {"tool_calls": [{"id": "c1", "type": "function", "function": function}]}
        message = {"role": "assistant", **(asks if turn == 1 else {"content": "Done."})}
        reply = {"id": uuid4().hex, "model": "m", "usage": {"prompt_tokens": 10, "completion_tokens": 2}}
        body = json.dumps(reply | {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def model_port():
    with ThreadingHTTPServer(("127.0.0.1", 0), Completions) as model:
        Thread(target=model.serve_forever).start()
        yield str(model.server_port)
        model.shutdown()


@pytest.mark.parametrize("mode", ["full", "gate_only"])
@pytest.mark.parametrize(
    ("framework", "first_call", "approvals"),
    [
        ("langgraph:breakpoint", LOOKUP, 4),
        ("pydantic_ai:delegate", LOOKUP, 1),
        ("openai_agents:{}", ("ask", {"input": "Help."}, "ok"), 1),
    ],
)
def test_breakpoints_and_delegates_are_told_once(watched, start, model_port, framework, first_call, approvals, mode):
    watched.answers(approve)
    own = counted(start("tests.traced_agent", framework.format(model_port), watched.id, mode))

    assert sorted(call for call in watched.calls() if call[0] != "after:tools") == [first_call, refund(120, "ok")]
    assert (outcomes(watched), watched.findings()) == (["succeeded"] * approvals, [])
    assert any("span" in event["data"] for event in watched.events("model.responded"))
    assert watched.view()["usage"]["input_tokens"] == own["tokens"]


@pytest.mark.parametrize("first", ["logs", "spans"])
def test_content_in_log_records_joins_its_span(watched, start, model_port, first):
    before = run_ids(watched.console)
    watched.answers(edit(amount=60))
    assert printed(start("tests.logged_agent", watched.id, model_port, first)) == ["Flushed."]

    view = watched.view()
    assert [(message["role"], message["content"]) for message in view["messages"]] == [
        ("user", "Refund A."),
        ("assistant", "Done."),
    ]
    assert (watched.calls(), watched.findings()) == ([refund(60, "ok")], [])
    assert (view["usage"]["input_tokens"], run_ids(watched.console) - before) == (20, {watched.id})
