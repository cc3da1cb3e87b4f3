"""`foldline view`, as a real process."""

import json
import os
import re
import signal
import stat
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from tests.cost.calls import reply
from tests.support.following import append, claude_session, listed, said, write
from tests.support.postgres import free_port
from tests.support.servers import eventually

MARCH = 1_772_000_000


def test_one_file_opens_on_its_run_for_one_visitor_whatever_the_environment_says(machine, tmp_path):
    log, port = write(tmp_path / "run.jsonl", said("refund", "Refund order 17")), free_port()
    append(log, json.dumps(reply("gpt-4o", 1_000_000, 0) | {"run": "refund"}) + "\n")
    real = {"DATABASE_URL": "not a database", "FOLDLINE_DATA": str(tmp_path / "real"), "FOLDLINE_SECRET": "short"}
    view = machine.view(log, "--port", port, FOLDLINE_URL="https://example.com/ops", **real)
    owner, other = view.client(), view.client()

    page = owner.get(view.link)

    assert page.url == f"http://127.0.0.1:{port}/p/default/runs/refund/"
    assert "Refund order 17" in page.text
    assert "Halt" not in page.text
    assert "~$2.50" in page.text
    assert owner.get(view.link).url == page.url
    assert other.get(view.link).status_code == 410
    for path in ("/", page.url.path, "/open/", "/metrics", "/api/v1/runs", "/accounts/login/"):
        assert other.get(path).status_code in (401, 403), path
    assert re.findall(r"https?://\S+", view.output) == [view.link]
    assert [stat.S_IMODE(folder.stat().st_mode) for folder in machine.tmp.iterdir()] == [0o700]
    assert not (tmp_path / "real").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_nothing_is_left_behind(machine, tmp_path, how):
    view = machine.view(write(tmp_path / "run.jsonl", said("a", "Hello")))
    view.signed_in()

    assert view.stop(how) == 0

    assert [*machine.tmp.iterdir(), *machine.home.iterdir(), *machine.cwd.iterdir()] == []
    assert "Traceback" not in view.output


def test_what_a_killed_one_left_is_removed_and_a_running_one_is_spared(machine, tmp_path):
    log = write(tmp_path / "run.jsonl", said("a", "Hello"))
    killed = machine.view(log)
    assert killed.link
    [left] = machine.tmp.iterdir()
    running = machine.view(log).signed_in()
    killed.stop(signal.SIGKILL)
    assert left.exists()

    assert machine.view(log).link

    assert not left.exists()
    assert len(list(machine.tmp.iterdir())) == 2
    assert listed(running) == ["a"]


def test_signing_in_to_one_does_not_sign_out_of_another(machine, tmp_path):
    first, second = (machine.view(write(tmp_path / f"{run}.jsonl", said(run, "Hello"))) for run in "ab")
    browser = first.signed_in()

    assert browser.get(second.link).url.path == "/p/default/runs/b/"

    assert listed(browser) == ["a"]
    assert {"foldline_session", "foldline_csrf", "messages"} & set(browser.cookies) == set()


@pytest.mark.parametrize(
    ("content", "arguments", "error"),
    [
        (None, [], "There is no file or folder"),
        ("Dear diary,\nit rained.\n", [], "bad.jsonl: "),
        ("", [], "bad.jsonl: "),
        (said("a", "One") + "oops\n" + said("a", "Two"), [], "bad.jsonl: Line 2: Not valid JSON"),
        (said("a", "One"), ["--format", "nonesuch"], "nonesuch"),
        (said("a", "One"), ["--port", "70000"], "Cannot listen"),
    ],
    ids=["missing", "prose", "empty", "broken", "format", "port"],
)
def test_bad_input_ends_it_with_the_reason(machine, tmp_path, content, arguments, error):
    if content is not None:
        write(tmp_path / "bad.jsonl", content, MARCH)
    view = machine.view(write(tmp_path / "good.jsonl", said("good", "Hello")), tmp_path / "bad.jsonl", *arguments)

    assert view.process.wait(90) == 1

    assert error in view.output
    assert "/link/" not in view.output
    assert "Traceback" not in view.output
    assert list(machine.tmp.iterdir()) == []


def test_it_takes_the_options_that_warnings_advise(machine, tmp_path):
    log = tmp_path / "run.jsonl"
    log.write_bytes('oops\n{"type": "message", "run": "a", "role": "user", "content": "Привет"}\n'.encode("cp1251"))
    view = machine.view(log, "--skip-bad", "--encoding", "cp1251", "--format", "native")

    assert "Привет" in view.client().get(view.link).text
    view.wait_for("Warning: Skipped line 1")


def test_with_no_path_it_lists_the_users_sessions_newest_first(machine):
    for day in range(53):
        claude_session(machine.home, f"day-{day}", MARCH + day * 86400)
    write(machine.home / ".claude/history.jsonl", said("no-session", "Hello"))
    write(machine.home / ".codex/sessions/2026/03/01/rollout-1.jsonl", "Dear diary,\nit rained.\n", MARCH)
    client = machine.view().signed_in()

    eventually(lambda: 'id="loading"' not in client.get("/").text, 90)

    assert listed(client) == [f"day-{day}" for day in range(52, 2, -1)]
    older = re.search(r"cursor=\d+", client.get("/").text)[0]
    assert listed(client, f"?{older}") == ["day-2", "day-1", "day-0"]
    assert listed(client, "?q=day-5")[:4] == ["day-5", "day-52", "day-51", "day-50"]
    assert "1 file could not be read" in client.get("/").text


def test_logs_without_times_are_in_the_order_of_their_files(machine, tmp_path):
    for day, run in enumerate(["old", "middle", "new"]):
        write(tmp_path / f"logs/{run}.jsonl", said(run, "Hello"), MARCH + day * 86400)
    client = machine.view(tmp_path / "logs").signed_in()
    eventually(lambda: len(listed(client)) == 3)
    assert listed(client) == ["new", "middle", "old"]

    append(tmp_path / "logs/old.jsonl", said("old", "Back again"))

    eventually(lambda: listed(client) == ["old", "new", "middle"])


def test_with_no_sessions_it_says_where_it_looked_and_shows_one_that_begins(machine):
    view = machine.view()
    client = view.signed_in()
    for text in (view.output, client.get("/").text):
        assert f"{machine.home}/.claude/projects" in text
        assert "foldline view PATH" in text

    claude_session(machine.home, "later", MARCH)

    eventually(lambda: listed(client) == ["later"])


def test_the_browser_gets_the_link_but_not_on_its_command_line(machine, tmp_path):
    opened = tmp_path / "opened"
    browser = write(tmp_path / "browser", f'#!/bin/sh\necho "$1" >> {opened}\n')
    browser.chmod(0o700)
    log = write(tmp_path / "run.jsonl", said("a", "Hello"))
    machine.view(log, "--no-browser", BROWSER=str(browser)).signed_in()

    view = machine.view(log, BROWSER=str(browser))

    [argument] = eventually(lambda: opened.exists() and opened.read_text().split(), 90)
    assert view.link.split("/")[-2] not in argument
    if argument.startswith("file:"):  # Otherwise this machine has a confined browser, as in the next test.
        page = Path(urlsplit(argument).path)
        assert view.link in page.read_text()
        assert stat.S_IMODE(page.stat().st_mode) == 0o600


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has confined browsers")
def test_a_confined_browser_is_known_by_its_user(machine, tmp_path):
    (machine.home / ".local/share/flatpak/app").mkdir(parents=True)
    opened = tmp_path / "opened"
    browser = write(tmp_path / "browser", f'#!/bin/sh\necho "$1" >> {opened}\n')
    browser.chmod(0o700)

    view = machine.view(write(tmp_path / "run.jsonl", said("a", "Hello")), BROWSER=str(browser))

    assert eventually(lambda: opened.exists() and opened.read_text().split(), 90) == [f"{view.url}/open/"]
    assert view.client().get("/open/").url.path == "/p/default/runs/a/"
    assert httpx.get(view.link, trust_env=False).status_code == 410


def test_a_signal_that_comes_as_the_link_is_printed_is_not_lost(tmp_path):
    script = """
import contextlib, signal, sys, django
django.setup()
from config.server.daphne_patches import Server

def on_ready():
    with contextlib.suppress(SystemExit):  # As Twisted does around a callback.
        signal.raise_signal(signal.SIGTERM)

signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
Server(None, ("127.0.0.1", 0), on_ready).run()
"""
    env = os.environ | {"FOLDLINE_DATA": str(tmp_path), "DJANGO_SETTINGS_MODULE": "config.settings"}

    assert subprocess.run([sys.executable, "-c", script], env=env, timeout=90, check=False).returncode == 0
