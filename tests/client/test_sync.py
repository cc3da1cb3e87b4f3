import contextlib
import hashlib
import json
import subprocess
from pathlib import Path

import pytest

from client.tests.console import EXAMPLES, PRIVATE_KEY, SECRET, approve, edit, eventually, reject
from foldline_client.cli.sync import LONGEST_BAD_LINE
from foldline_client.connection import Connection

LOG = Path("agent.jsonl")
REQUEST = '{"type": "approval.requested", "id": "a1", "data": {"tool": "refund", "args": {"amount": 9}}}\n'


def write(text):
    with LOG.open("a") as log:
        log.write(text)


def decisions():
    return [json.loads(line) for line in LOG.read_text().split("\n") if '"source": "foldline"' in line]


@pytest.fixture
def command(watched):
    return ["foldline-client", "sync", LOG, "--run", watched.id]


@contextlib.contextmanager
def following(command):
    with subprocess.Popen(command) as follower:
        try:
            yield
        finally:
            follower.kill()


@pytest.mark.parametrize(("answer", "calls"), [(approve, [("purge", {"days": 30}, "ok")]), (reject, [])])
def test_a_shell_script_takes_part(watched, command, answer, calls):
    watched.answers(answer)
    with following(command):
        subprocess.run(["sh", EXAMPLES / "shell_agent.sh"], check=True, timeout=60)
        eventually(lambda: watched.events("run.completed"))
    assert (watched.calls(), watched.findings(), watched.events("error")) == (calls, [], [])


def test_half_written_lines_and_restarts_lose_and_repeat_nothing(watched, command):
    write('{"type": "message", "role": "user", "content": "a\u2028b"}\n' * 2 + REQUEST + '{"type": "mess')
    with following(command):
        (approval,) = eventually(watched.pending)
    watched.decide(approval, edit(amount=5))
    with following(command):
        eventually(lambda: watched.events("approval.claimed"))
        assert decisions() == []
        write('age", "role": "user", "content": "c"}\n')
        eventually(decisions)
    subprocess.run([*command, "--once"], check=True, timeout=60)

    assert [message["content"] for message in watched.view()["messages"]] == ["a\u2028b", "a\u2028b", "c"]
    (decision,) = decisions()
    assert (decision["type"], decision["data"]["args"]) == ("approval.approved", {"amount": 5})


def test_bad_lines_are_shown_and_bad_requests_are_answered(watched, command):
    write('not json\n{"no": "type"}\n{"type": "approval.requested", "id": "empty"}\n')
    write('{"type": "approval.requested", "id": "twice", "tool": "a", "tool": "b"}\n{"type": "run.completed"}\n')
    for _ in range(2):
        subprocess.run([*command, "--once"], check=True, timeout=60)
    assert [event["type"] for event in watched.events()] == ["error", "error", "run.completed"]
    assert sorted((each["type"], each["data"]["approval"]) for each in decisions()) == [
        ("approval.rejected", "empty"),
        ("approval.rejected", "twice"),
    ]


def test_a_bad_line_is_shown_whole_or_not_at_all_so_that_its_secrets_are_masked(watched, command):
    first = f"{'.' * 9_984} {SECRET}\n"
    line_id = f"line-1-{hashlib.sha256(first.encode()).hexdigest()[:12]}"
    Connection().post(watched.id, "/events", {"id": line_id, "type": "error", "data": {"text": "An older cut."}})
    write(first * 2 + f"{'.' * (LONGEST_BAD_LINE - 16)} {SECRET}\n" + PRIVATE_KEY + "Done\n")
    subprocess.run([*command, "--once"], check=True, timeout=60)
    _, whole, long, *key, last = [event["data"]["text"] for event in watched.events("error")]
    assert (len(whole) > 9_985, "Test0" in whole, last) == (True, False, "Done\n")
    assert (long.startswith("[a line of "), set(key[1:-1])) == (True, {"[a line of a private key]"})


def test_silence_is_written_back_as_a_no(watched, command):
    write(REQUEST)
    subprocess.run([*command, "--once", "--timeout", "1"], check=True, timeout=60)
    assert [(each["type"], each["data"]["status"]) for each in decisions()] == [("approval.cancelled", "timeout")]
    assert watched.pending() == []


def test_a_rotated_file_is_followed_and_never_gets_a_second_yes(watched, command):
    watched.answers(approve)
    write(REQUEST)
    with following(command):
        eventually(decisions)
        LOG.rename("old.jsonl")
        write('{"type": "message", "role": "user", "content": "new file"}\n')
        eventually(lambda: watched.events("message"))
    write(REQUEST)
    subprocess.run([*command, "--once"], check=True, timeout=60)
    assert [(each["type"], each["data"]["status"]) for each in decisions()] == [("approval.rejected", "in_doubt")]
