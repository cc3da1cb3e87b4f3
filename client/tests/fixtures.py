"""Fixtures for both test environments. Each supplies `server_command`."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from .console import CLIENT, Console


@pytest.fixture(scope="session")
def console(server_command, tmp_path_factory):
    console = Console(server_command, tmp_path_factory.mktemp("console"))
    yield console
    console.stop()


@pytest.fixture
def watched(console, tmp_path, monkeypatch):
    """A fresh run id, and an environment in which the client and `foldline-client` find the server."""
    script = tmp_path / "bin" / "foldline-client"
    script.parent.mkdir()
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m foldline_client "$@"\n')
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(script.parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(CLIENT))
    monkeypatch.setenv("FOLDLINE_URL", console.url)
    monkeypatch.setenv("FOLDLINE_KEY", console.key)
    monkeypatch.setenv("FOLDLINE_SPOOL", str(tmp_path / "spool"))
    monkeypatch.chdir(tmp_path)
    watched = console.run(f"run-{uuid4().hex[:8]}")
    yield watched
    watched.stop_answering()


@pytest.fixture
def background(watched):
    """Runs a function while the test plays the reviewer. Gives its future."""
    with ThreadPoolExecutor() as pool:
        yield pool.submit
        for approval in watched.pending():
            watched.decide(approval, lambda approval: {"decision": "reject", "reason": "The test is over."})
