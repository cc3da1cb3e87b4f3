"""The run that `sync` and `hook` choose. `--run as_id(name)` plays an older client, which sent there."""

import gzip
import json
import subprocess
from pathlib import Path
from uuid import uuid4

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from client.tests.console import SECRET, approve, eventually, free_port
from foldline_client.connection import ID, Connection, as_id, to_run_id
from runs.core.events import run_ids as server

names = st.text("ab -_.?жя", max_size=4) | st.text()
START, END = {"type": "run.started"}, {"type": "run.completed"}


@given(names, names)
@example("отчёт", "журнал")
@example("a b", "a-b")
@example("a" * 300 + "1", "a" * 300 + "2")
@example("\udce9", "\udce8")
def test_different_names_give_different_valid_run_ids(one, other):
    assert ID.fullmatch(to_run_id(one))
    assert (to_run_id(one) == to_run_id(other)) == (one == other)


@given(names)
def test_a_name_gives_the_run_id_that_an_import_gives_it(name):
    assert to_run_id(name) == server.to_run_id(name)


def test_the_ids_of_steps_and_approvals_are_as_released():
    assert [as_id(position) for position in ("3.1", "#0a1b", "#0a1b.2", "ж")] == ["3.1", "0a1b", "0a1b.2", "x"]


def say(content, **more):
    return {"type": "message", "role": "user", "content": content, **more}


def ask(id, **args):
    return {"type": "approval.requested", "id": id, "data": {"tool": "get_order", "args": args}}


def append(name, *events):
    with Path(f"{name}.jsonl").open("a") as log:
        log.writelines(f"{event if isinstance(event, str) else json.dumps(event)}\n" for event in events)


def sync(name, *options):
    command = ["foldline-client", "sync", f"{name}.jsonl", "--once", *options]
    return subprocess.run(command, check=True, stderr=subprocess.PIPE, text=True, timeout=60).stderr


def said(run):
    return [record["data"]["content"] for record in run.events("message")]


def test_files_with_no_ascii_in_their_names_get_a_run_each(console, watched):
    for name in ("отчёт", "журнал"):
        append(name, START, say(name))
        sync(name)
    assert [said(console.run(to_run_id(name))) for name in ("отчёт", "журнал")] == [["отчёт"], ["журнал"]]


@pytest.mark.parametrize(
    "events",
    [
        [START, say("old"), ask("a1", order=1)],
        [ask("1", order=1), say(SECRET, id=1), say("old", id=2)],
        ["not json", {"no": "type"}, {"type": "approval.requested", "id": "empty"}, "", say("old")],
    ],
    ids=["line ids", "own ids and a mask", "bad lines"],
)
def test_a_file_stays_in_the_run_that_it_has_under_its_old_id(console, watched, events):
    name = f"{watched.id} log"
    append(name, *events)
    sync(name, "--run", as_id(name))
    for content in ("new", "newer"):
        append(name, say(content))
        sync(name)
    assert said(console.run(as_id(name)))[-3:] == ["old", "new", "newer"]
    assert console.run(to_run_id(name)).events() == []


@pytest.mark.parametrize("copy", [".jsonl.1", ".jsonl-20260301.gz", ".1.jsonl", None])
def test_a_file_that_was_rotated_while_sync_was_stopped_stays_in_its_run(console, watched, copy):
    name = f"{watched.id} log"
    log = Path(f"{name}.jsonl")
    append(name, START, say("old"))
    sync(name, "--run", as_id(name))
    if copy:
        Path(name + copy).write_bytes(gzip.compress(log.read_bytes()) if ".gz" in copy else log.read_bytes())
    else:
        sync(name)
    log.unlink()
    append(name, say("new"))
    sync(name)
    assert (said(console.run(as_id(name))), console.run(to_run_id(name)).events()) == (["old", "new"], [])


def test_a_request_that_waits_under_the_old_id_is_not_asked_again(console, watched):
    name = f"{watched.id} log"
    old = console.run(as_id(name))
    append(name, {"type": "approval.requested", "id": "a1", "tool": "refund"})
    with subprocess.Popen(["foldline-client", "sync", f"{name}.jsonl", "--run", old.id]) as released:
        (approval,) = eventually(old.pending)
        released.kill()
    old.decide(approval, approve)
    sync(name, "--timeout", "5")
    assert '"type": "approval.approved"' in Path(f"{name}.jsonl").read_text()


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ([START, say("theirs"), END], [START, say("ours"), END]),
        ([say("theirs", id=1)], [say("ours", id=1)]),
        ([START, ask("a1", order=1)], [START, ask("a1", order=2), say("ours")]),
    ],
    ids=["same first and last lines", "same own ids", "same request id"],
)
def test_another_file_with_the_same_old_id_gets_a_run_of_its_own(console, watched, theirs, ours):
    first, second = f"{watched.id} отчёт", f"{watched.id} журнал"
    old = console.run(as_id(first))
    append(first, *theirs)
    sync(first, "--run", old.id)
    before = old.events()
    append(second, *ours)
    assert f"--run {old.id}" in sync(second)
    assert (said(console.run(to_run_id(second))), old.events()) == (["ours"], before)


def test_a_file_that_appears_later_is_judged_by_what_it_then_holds(console, watched):
    name = f"{watched.id} log"
    append("elsewhere", say("old"))
    sync("elsewhere", "--run", as_id(name))
    with subprocess.Popen(["foldline-client", "sync", f"{name}.jsonl"], stderr=subprocess.PIPE) as follower:
        try:
            assert b"Waiting for" in follower.stderr.readline()
            append(name, say("old"), say("new"))
            eventually(lambda: said(console.run(as_id(name))) == ["old", "new"])
        finally:
            follower.kill()


def prompt(session):
    event = {"hook_event_name": "UserPromptSubmit", "session_id": session, "cwd": "/shop", "prompt": session}
    subprocess.run(["foldline-client", "hook", "codex"], input=json.dumps(event), text=True, check=True, timeout=60)


def test_sessions_with_the_same_old_id_get_a_run_each(console, watched):
    sessions = [f"{watched.id}{separator}1" for separator in "-/ "]
    for session in sessions:
        prompt(session)
    assert [said(console.run(to_run_id(f"codex-{each}"))) for each in sessions] == [[each] for each in sessions]


@pytest.mark.parametrize(("title", "run_id"), [("codex in shop", as_id), ("codex in blog", to_run_id)])
def test_a_session_stays_in_the_run_that_it_has_under_its_old_id(console, watched, title, run_id):
    session = f"{watched.id}/1"
    Connection().post(as_id(f"codex-{session}"), "/events", {**START, "id": uuid4().hex, "data": {"name": title}})
    prompt(session)
    assert said(console.run(run_id(f"codex-{session}"))) == [session]


def test_a_prompt_is_spooled_when_the_old_id_cannot_be_looked_up(console, watched, tmp_path, monkeypatch):
    session = f"{watched.id}/1"
    with monkeypatch.context() as outage:
        outage.setenv("FOLDLINE_URL", f"http://127.0.0.1:{free_port()}")
        prompt(session)
    subprocess.run(["foldline-client", "flush", *(tmp_path / "spool").iterdir()], check=True)
    assert said(console.run(to_run_id(f"codex-{session}"))) == [session]
