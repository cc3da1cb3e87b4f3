"""What a grant covers, through the client's own gates."""

import contextlib
import json
import subprocess
import urllib.error
from pathlib import Path

import pytest

from client.tests.console import approve, eventually, grant, reject
from foldline_client import NoAnswer, Rejected, Run, ServerError, ValidationFailed
from foldline_client.approvals import Request
from foldline_client.cli.gate import CommandGate
from foldline_client.connection import Connection
from foldline_client.waiting import Patience


class Crash(BaseException):
    pass


def npm_test(number, name="PreToolUse", **more):
    call = {"tool_name": "Bash", "tool_input": {"command": "npm test"}, "tool_use_id": f"toolu_{number}"}
    return {"hook_event_name": name, "turn_id": f"turn-{number}", **call, **more}


@pytest.mark.parametrize(("host", "times"), [("claude-code", 40), ("codex", 3)])
def test_a_coding_agents_same_command_takes_one_decision_in_each_folder(watched, run_hook, host, times):
    watched.answers(grant())
    for number in range(times):
        reply = run_hook(npm_test(number), host=host)
        run_hook(npm_test(number, "PostToolUse", tool_response="12 passed"), host=host)
    assert (len(watched.asked), len(watched.events("approval.claimed")), watched.findings()) == (1, times, ["loop"])
    if host == "claude-code":
        id = watched.card()["gave_grant"]["id"]
        assert reply["permissionDecisionReason"] == (
            f"Approved in Foldline by grant {id}. Covered by a grant that ines gave."
        )
    watched.answers(reject)
    assert run_hook(npm_test(times, cwd="/srv/other"), host=host)["permissionDecision"] == "deny"
    assert [card["folder"] for card in watched.asked] == [str(Path.cwd()), "/srv/other"]


def test_exec_is_covered_until_one_is_killed(watched):
    script = "test -e crash && kill -9 $PPID; true"
    command = ["foldline-client", "exec", "--run", watched.id, "--", "sh", "-c", script]
    watched.answers(grant())
    assert subprocess.run(command, timeout=60).returncode == 0
    watched.answers(reject)
    Path("crash").touch()
    assert [subprocess.run(command, timeout=60).returncode for _ in range(2)] == [-9, 77]
    assert [card["folder"] for card in watched.asked] == [str(Path.cwd())] * 2


def test_sync_gives_the_files_folder_unless_the_line_has_one(watched):
    asked = [{"id": "a", "tool": "get_order"}, {"id": "b", "tool": "get_order", "folder": "/srv"}]
    Path("agent.jsonl").write_text("".join(json.dumps({"type": "approval.requested", **each}) + "\n" for each in asked))
    subprocess.run(["foldline-client", "sync", "agent.jsonl", "--once", "--run", watched.id], check=True, timeout=60)
    assert [record["data"]["folder"] for record in watched.events("approval.requested")] == [str(Path.cwd()), "/srv"]


@pytest.mark.parametrize("is_server_older", [False, True])
def test_exec_takes_up_a_request_that_an_older_client_made(watched, monkeypatch, is_server_older):
    gate, args = CommandGate(Connection(), watched.id, "exec"), {"command": "true", "cwd": str(Path.cwd())}
    gate.approvals.submit(Request("exec", args, "job", {"actor": "exec"}), Patience(30))
    post = Connection.post

    def older(self, run, route, body, **options):
        if "folder" in body:
            raise ServerError("That id has other content.", 409, "conflict")
        return post(self, run, route, body, **options)

    if is_server_older:
        monkeypatch.setattr(Connection, "post", older)
    details = {"actor": "exec", "folder": args["cwd"], "logs_result": True}
    assert gate.approvals.submit(Request("exec", args, "job", details), Patience(30))["status"] == "pending"
    assert len(watched.events("approval.requested")) == 1


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ({}, ["foldline.repeat_step", "deploy"]),
        ({"repeatable": True}, ["deploy"]),
        ({"check": lambda key: None}, ["deploy"]),
        ({"repeatable": True, "validate": lambda count: count != 2}, ["deploy"]),
    ],
)
def test_no_grant_covers_or_comes_with_the_repeat_of_a_step_in_doubt(watched, background, options, asked):
    ran = []

    def deploy():
        ran.append(1)
        if len(ran) == 2 and "validate" not in options:
            raise Crash
        return len(ran)

    def program():
        with Run(watched.id) as run:
            return [run.gate(deploy, **options)() for _ in range(2)]

    watched.answers(grant())
    with pytest.raises((Crash, ValidationFailed)):
        program()
    watched.stop_answering()
    assert (len(watched.asked), len(ran)) == (1, 2)

    restart = background(program)
    for tool in asked:
        (card,) = eventually(watched.pending)
        with pytest.raises(urllib.error.HTTPError) as refusal:
            watched.decide(card, grant())
        assert (card["tool"], json.load(refusal.value)["code"], len(ran)) == (tool, "not_grantable", 2)
        watched.decide(card, approve)
    assert restart.result(30) == [1, 3]


def test_a_repeat_that_nobody_answered_is_still_a_repeat(watched):
    def program(**options):
        with Run(watched.id, **options) as run:
            run.gate(lambda: 1, name="deploy", repeatable=True, validate=lambda result: False)()

    watched.answers(grant())
    with contextlib.suppress(ValidationFailed):
        program()
    watched.stop_answering()
    with pytest.raises(NoAnswer):
        program(timeout=0.5)
    watched.answers(reject)
    with pytest.raises(Rejected):
        program()
