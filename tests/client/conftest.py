import json
import os
import signal
import sys
from pathlib import Path

import pytest

from client.tests.console import CLIENT
from client.tests.fixtures import background, console, watched
from foldline_client import ServerError
from foldline_client.cli.main import main
from foldline_client.connection import Connection
from foldline_client.waiting import log

__all__ = ["background", "console", "watched"]


@pytest.fixture(scope="session")
def server_command():
    """A server of their own, since these tests kill it."""
    installed = os.environ.get("FOLDLINE_BIN")
    return [installed] if installed else [sys.executable, str(CLIENT.parent / "manage.py")]


@pytest.fixture
def before_questions(monkeypatch):
    """Refuse each question in the words of the last release."""
    post = Connection.post

    def refusing(self, run, route, body, **options):
        if route == "/approvals" and "question" in body:
            detail = 'The approval request needs a "tool" or a "change", so that the reviewer knows what will happen.'
            raise ServerError(detail, 422, "bad_request")
        return post(self, run, route, body, **options)

    monkeypatch.setattr(Connection, "post", refusing)


@pytest.fixture
def run_hook(watched, capsys):
    """The `hook` command in this process, which is much cheaper than starting it."""

    def run_hook(event, *flags, host="claude-code"):
        Path("event.json").write_text(json.dumps({"session_id": "s-1", "cwd": str(Path.cwd()), **event}))
        stdin, handler, level = os.dup(0), signal.getsignal(signal.SIGTERM), log.level
        try:
            with Path("event.json").open() as file:
                os.dup2(file.fileno(), 0)
                assert main(["hook", host, "--run", watched.id, *flags]) == 0
        finally:
            os.dup2(stdin, 0)
            os.close(stdin)
            signal.signal(signal.SIGTERM, handler)
            log.setLevel(level)
        return json.loads(capsys.readouterr().out or "{}").get("hookSpecificOutput", {})

    return run_hook
