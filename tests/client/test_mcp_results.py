"""How the `mcp` proxy records calls that end late or never. The test plays both the client and the server."""

import json
import subprocess
import sys

import pytest

from client.tests.console import eventually

# Sends back whatever a message holds under "say".
SERVER = """
import json, sys
for line in sys.stdin:
    for message in json.loads(line).get("say", []):
        print(json.dumps(message), flush=True)
"""
DONE = {"content": [{"type": "text", "text": "done"}]}
BROKEN = {**DONE, "isError": True}
DISK_FULL = {"code": -32603, "message": "disk full"}
NO_TASK = {"code": -32602, "message": "no such task"}


def task(status, **more):
    return {"taskId": "t1", "status": status, **more}


def call(**reply):
    """A call that the policy allows."""
    return ask("tools/call", {"name": "get_order"}, **reply)


def ask(method, params=None, **reply):
    return {"id": method, "method": method, "params": params or {"taskId": "t1"}, "say": [{"id": method, **reply}]}


def tell(method, params):
    return {"method": "notifications/nudge", "say": [{"method": method, "params": params}]}


NEW = call(result=task("working", resultType="task"))
OLD = call(result={"task": task("working")})


@pytest.fixture
def proxy(watched):
    command = ["foldline-client", "mcp", "--run", watched.id, "--", sys.executable, "-c", SERVER]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as proxy:
        yield proxy


def send(proxy, *messages):
    for message in messages:
        print(json.dumps(message), file=proxy.stdin, flush=True)
        assert [json.loads(proxy.stdout.readline()) for _ in message["say"]] == message["say"]


def results(watched):
    return [record["data"] for record in watched.events("tool.result")]


def test_a_task_gives_its_call_the_result_that_it_ends_with(watched, proxy):
    stories = [
        ([NEW, ask("tasks/get", result=task("failed", error=DISK_FULL))], {"ok": False, "error": DISK_FULL}),
        ([NEW, ask("tasks/get", result=task("completed", result=BROKEN))], {"ok": False, "error": BROKEN}),
        ([NEW, *[tell("notifications/tasks", task("completed", result=DONE))] * 2], {"ok": True, "result": DONE}),
        (
            [NEW, ask("tasks/cancel", result={}), ask("tasks/get", result=task("completed", result=DONE))],
            {"ok": True, "result": DONE},
        ),
        (
            [OLD, ask("tasks/get", result=task("completed")), ask("tasks/result", result=DONE)],
            {"ok": True, "result": DONE},
        ),
        ([OLD, ask("tasks/result", error=DISK_FULL)], {"ok": False, "error": DISK_FULL}),
        ([OLD, tell("notifications/tasks/status", task("failed", statusMessage="no"))], {"ok": False, "error": "no"}),
        ([OLD, ask("tasks/list", result={"tasks": [task("failed")]})], {"ok": False, "error": "The task failed."}),
        (
            [OLD, ask("tasks/cancel", result=task("cancelled"))],
            {"ok": False, "error": "The task was cancelled.", "result": task("cancelled")},
        ),
        ([OLD, ask("tasks/get", result=task("completed"))], {"ok": True, "result": task("completed")}),
    ]
    for messages, _ in stories:
        send(proxy, *messages)
    proxy.communicate()
    assert results(watched) == [result for _, result in stories]
    assert len(watched.calls()) == len(stories)


@pytest.mark.parametrize(
    "messages",
    [
        [NEW, ask("tasks/get", result=task("working")), ask("tasks/get", result={"taskId": [], "status": "failed"})],
        [OLD, ask("tasks/result", error=NO_TASK)],
        [call(result={"resultType": "input_required", "requestState": "s"})],
        [{**call(), "say": [{"method": "notifications/progress"}]}],
    ],
    ids=["still working", "expired", "waiting for input", "no reply"],
)
def test_a_call_that_outlives_the_session_is_unknown(watched, proxy, messages):
    send(proxy, *messages)
    proxy.communicate()
    assert [(data.get("outcome"), "ok" in data) for data in results(watched)] == [("unknown", False)]


def test_a_cancelled_call_is_unknown_at_once_and_a_late_reply_is_kept(watched, proxy):
    cancel = {"method": "notifications/cancelled", "params": {"requestId": "tools/call"}, "say": []}
    send(proxy, {**call(), "say": [{"method": "notifications/progress"}]}, cancel, cancel)
    eventually(lambda: results(watched), 20)
    send(proxy, {"method": "notifications/nudge", "say": [{"id": "tools/call", "result": DONE}]})
    proxy.communicate()
    assert [(data.get("outcome"), "ok" in data) for data in results(watched)] == [("unknown", False)]
    assert (watched.events("mcp.late_reply")[0]["data"]["result"], len(watched.calls())) == (DONE, 1)
