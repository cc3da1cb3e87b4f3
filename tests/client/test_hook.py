import json
import subprocess
from pathlib import Path

import pytest

from client.tests.console import approve, edit, eventually, free_port, reject
from foldline_client.cli import hosts
from foldline_client.cli.previews import preview_of

HOSTS = ["claude-code", "codex", "gemini"]


def payload(host, after=False, tool="Bash", args=None):
    event = {"session_id": "s-1", "cwd": str(Path.cwd()), "tool_name": tool, "tool_input": args or {"command": "make"}}
    if host == "gemini":
        event["hook_event_name"] = "AfterTool" if after else "BeforeTool"
    else:
        event |= {"hook_event_name": "PostToolUse" if after else "PreToolUse", "tool_use_id": "toolu_1"}
    return json.dumps(event | ({"tool_response": {"llmContent": "built"}} if after else {}))


def verdict(host, done):
    """What the host would do: ("allow", edited arguments) or ("deny", reason)."""
    assert done.returncode == 0  # PowerShell would turn any other code into 1, which allows.
    if host == "codex" and not done.stdout:
        return "allow", None
    reply = json.loads(done.stdout)
    specific = reply.get("hookSpecificOutput", {})
    if host == "gemini":
        return reply["decision"], reply.get("reason") or specific.get("tool_input")
    assert specific["hookEventName"] == "PreToolUse"
    denied = specific["permissionDecision"] == "deny"
    return specific["permissionDecision"], specific.get("permissionDecisionReason" if denied else "updatedInput")


@pytest.fixture
def hook(watched):
    def hook(host, stdin, *more):
        command = ["foldline-client", "hook", host, "--run", watched.id, *more]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)

    return hook


@pytest.mark.parametrize("host", HOSTS)
def test_an_approved_call_is_allowed_and_joined_to_its_result(watched, hook, host):
    watched.answers(approve)
    assert verdict(host, hook(host, payload(host))) == ("allow", None)
    after = hook(host, payload(host, after=True))
    assert (after.returncode, after.stdout) == (0, "")
    ((tool, args, _),) = watched.calls()
    assert (tool, args, watched.findings()) == ("Bash", {"command": "make"}, [])
    assert watched.view()["calls"][0]["result"] == {"llmContent": "built"}


@pytest.mark.parametrize("host", HOSTS)
def test_a_rejection_is_denied_with_its_reason(watched, hook, host):
    watched.answers(reject)
    decision, reason = verdict(host, hook(host, payload(host)))
    assert (decision, "Ask for a photo first." in reason, watched.findings()) == ("deny", True, [])


@pytest.mark.parametrize("host", ["claude-code", "gemini"])
def test_an_edit_replaces_the_input(watched, hook, host):
    watched.answers(edit(command="make -n"))
    assert verdict(host, hook(host, payload(host))) == ("allow", {"command": "make -n"})
    hook(host, payload(host, after=True))
    assert watched.calls() == [("Bash", {"command": "make -n"}, "ok")]


@pytest.mark.parametrize("host", ["codex", "gemini"])
def test_an_edit_that_the_host_cannot_apply_is_denied(watched, hook, host):
    watched.answers(lambda approval: {"decision": "approve", "args": {"command": "make -n"}})
    decision, reason = verdict(host, hook(host, payload(host, args={"command": "make", "sudo": True})))
    assert (decision, "make -n" in reason) == ("deny", True)
    assert "asked to call it again" in watched.card()["reason"]
    assert "make -n" not in str(watched.events("approval.cancelled") + watched.events("tool.result"))


@pytest.mark.parametrize("host", HOSTS)
def test_silence_bad_input_and_an_absent_server_are_all_denied(watched, hook, host, monkeypatch):
    outcomes = [hook(host, stdin, "--timeout", "0.2") for stdin in (payload(host), "", "[]", "{}")]
    assert watched.pending() == []
    monkeypatch.setenv("FOLDLINE_URL", f"http://127.0.0.1:{free_port()}")
    outcomes.append(hook(host, payload(host), "--timeout", "0.2"))
    monkeypatch.delenv("FOLDLINE_KEY")
    outcomes.append(hook(host, payload(host)))
    assert {verdict(host, done)[0] for done in outcomes} == {"deny"}
    assert hook(host, payload(host, after=True)).returncode == 0


def test_a_hook_that_is_told_to_stop_denies(watched):
    command = ["foldline-client", "hook", "codex", "--run", watched.id]
    Path("stdin").write_text(payload("codex"))
    with Path("stdin").open() as stdin, subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE) as hook:
        eventually(watched.pending)
        hook.terminate()
        assert (b"did not allow" in hook.stdout.read(), hook.wait()) == (True, 0)


def test_the_example_policy_answers_without_a_person(hook):
    read = payload("claude-code", tool="Read", args={"file_path": "a"})
    push = payload("claude-code", args={"command": "git push --force"})
    assert [verdict("claude-code", hook("claude-code", each))[0] for each in (read, push)] == ["allow", "deny"]


@pytest.mark.parametrize(("host", "event", "unit"), [("claude-code", "PreToolUse", 1), ("gemini", "BeforeTool", 1000)])
def test_the_printed_settings_work_and_outlast_the_hook(console, watched, host, event, unit):
    printed = subprocess.check_output(["foldline-client", "hook", host, "--print-settings", "--timeout", "20"])
    (handler,) = json.loads(printed)["hooks"][event][0]["hooks"]
    assert handler["timeout"] == 50 * unit
    Path("a.txt").write_text("one\ntwo\n")
    stdin = payload(host, tool="Edit", args={"file_path": "a.txt", "old_string": "two", "new_string": "2"})
    session = console.run(f"{host}-s-1")
    with subprocess.Popen(handler["command"], shell=True, stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write(stdin)
        process.stdin.close()
        session.decide(eventually(session.pending)[0], approve)
    preview = session.events("approval.requested")[0]["data"]["preview"]
    assert preview == {"before": "one\ntwo\n", "after": "one\n2\n"}


def test_the_printed_settings_block_when_the_hook_cannot_start(watched):
    printed = subprocess.check_output(["foldline-client", "hook", "codex", "--print-settings"])
    (handler,) = json.loads(printed)["hooks"]["PreToolUse"][0]["hooks"]
    uninstalled = handler["command"].replace("foldline_client", "uninstalled")
    done = subprocess.run(uninstalled, shell=True, input=payload("codex"), capture_output=True, text=True)
    assert (done.returncode, done.stdout, "did not allow" in done.stderr) == (2, "", True)


def test_a_module_in_the_agents_folder_does_not_replace_the_hook(watched):
    printed = subprocess.check_output(["foldline-client", "hook", "codex", "--print-settings"])
    (handler,) = json.loads(printed)["hooks"]["PreToolUse"][0]["hooks"]
    Path("foldline_client.py").touch()
    done = subprocess.run(handler["command"], shell=True, input="", capture_output=True, text=True)
    assert verdict("codex", done)[0] == "deny"


def test_settings_are_not_printed_for_a_bad_run_id(watched):
    done = subprocess.run(["foldline-client", "hook", "codex", "--print-settings", "--run", "a b"], capture_output=True)
    assert (done.returncode, done.stdout, b"not a valid run id" in done.stderr) == (1, b"", True)


def gemini_said(text, shown=""):
    return {"llmContent": f"<untrusted_context>\n{text}\n</untrusted_context>", "returnDisplay": shown}


SHELL, END = "run_shell_command", "\nProcess Group PGID: 7"


@pytest.mark.parametrize(
    ("host", "tool", "response", "outcome"),
    [
        ("gemini", SHELL, gemini_said(f"Output: hi{END}", "hi"), True),
        ("gemini", SHELL, gemini_said(f"Output: hi\nExit Code: 3{END}", "hi"), False),
        ("gemini", SHELL, gemini_said(f"Output: hi\nExit Code: 3{END}", "hi\nExit Code: 3"), True),
        ("gemini", SHELL, gemini_said(f"Output: (empty)\nExit Code: 3\nBackground PIDs: 8, 9{END}"), False),
        ("gemini", SHELL, gemini_said(f"Output: (empty)\nSignal: 9{END}"), False),
        ("gemini", SHELL, gemini_said("Command was cancelled by user before it could complete."), False),
        ("gemini", SHELL, gemini_said("Command moved to background (PID: 7). Output hidden."), "unknown"),
        ("gemini", SHELL, gemini_said("A model's summary."), "unknown"),
        ("gemini", SHELL, None, "unknown"),
        ("gemini", "read_file", {"llmContent": "Exit Code: 3"}, True),
        ("gemini", "read_file", {"error": {"message": "File not found"}}, False),
        ("codex", "Bash", "Exit code: 0\n", "unknown"),
        ("codex", "apply_patch", "Exit code: 0\nWall time: 0 seconds", True),
        ("codex", "apply_patch", "Exit code: 1\nWall time: 0 seconds", False),
        ("codex", "mcp__shop__pay", {"content": [], "isError": True}, False),
        ("claude-code", "Bash", {"stdout": "hi"}, True),
        ("claude-code", "Bash", {"stdout": "", "backgroundTaskId": "b1"}, "unknown"),
    ],
)
def test_a_result_is_ok_only_if_the_host_says_so(host, tool, response, outcome):
    data = hosts.HOSTS[host].outcome({"tool_name": tool, "tool_response": response})
    assert [data[key] for key in ("ok", "outcome") if key in data] == [outcome]


def test_the_end_of_a_codex_turn_closes_only_its_own_unreported_calls(watched, hook):
    def send(event, turn, call=None, tool=None):
        fields = {"hook_event_name": event, "turn_id": turn, "tool_use_id": call, "tool_name": tool}
        assert hook("codex", json.dumps(fields | {"tool_input": {"command": "make"}})).stdout == ""

    watched.answers(approve)
    send("PreToolUse", "t1", "reported", "Read")
    send("PostToolUse", "t1", "reported", "Read")
    send("PreToolUse", "t1", "unreported", "Read")
    send("PreToolUse", "t1", "still-running", "Bash")
    send("PreToolUse", "t2", "of-a-subagent", "Read")
    send("Stop", "t1")
    recorded = [(each["correlation_id"], each["data"].get("outcome")) for each in watched.events("tool.result")]
    assert recorded == [("reported", None), ("unreported", "unknown")]


PATCH = """*** Begin Patch
*** Update File: a.txt
*** Move to: b.txt
 x
-y
+z
*** Add File: new.txt
+hello
*** End Patch"""


@pytest.mark.parametrize(
    ("tool", "args", "before", "after"),
    [
        ("Write", {"file_path": "new.txt", "content": "hi"}, "", "hi"),
        ("write_file", {"file_path": "a.txt", "content": "hi"}, "x y x", "hi"),
        ("Edit", {"file_path": "a.txt", "old_string": "x", "new_string": "z", "replace_all": True}, "x y x", "z y z"),
        ("replace", {"file_path": "a.txt", "old_string": "absent", "new_string": "z"}, "absent", "z"),
        ("MultiEdit", {"file_path": "a.txt", "edits": [{"old_string": "y", "new_string": "z"}]}, "x y x", "x z x"),
        (
            "apply_patch",
            {"command": PATCH},
            {"a.txt": "x\ny\n", "new.txt": ""},
            {"b.txt": "x\nz\n", "new.txt": "hello\n"},
        ),
    ],
)
def test_file_edits_are_previewed(tmp_path, tool, args, before, after):
    (tmp_path / "a.txt").write_text("x y x")
    assert preview_of(tool, args, tmp_path) == {"before": before, "after": after}


def test_an_edit_in_an_unknown_shape_has_no_preview(tmp_path):
    assert preview_of("Edit", {"file_path": 7}, tmp_path) is None
