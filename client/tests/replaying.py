"""Records a program against the real server, and replays its export where it can reach nothing."""

import contextlib
import json
import socket
from pathlib import Path

import pytest

from foldline_client import Run


class World:
    """What a program's models and tools reach. In a replay, a touch fails the test even if it is swallowed."""

    def __init__(self, watched):
        self.watched, self.log = watched, Path("refund.jsonl")
        self.is_replay, self.touched = False, []

    def touch(self, what):
        if self.is_replay:
            self.touched.append(what)
            raise AssertionError(f"The replay reached {what}.")

    def record(self, program, **options):
        try:
            with Run(self.watched.id, **options) as run:
                return program(run)
        finally:
            self.log.write_bytes(self.watched.console.fetch(f"/api/v1/runs/{self.watched.id}/log.jsonl"))

    def replay(self, program, **options):
        with self.sealed(), Run.replay(self.log, **options) as run:
            return program(run)

    def both(self, program):
        recorded = self.record(program)
        assert self.replay(program) == recorded
        return recorded

    @contextlib.contextmanager
    def sealed(self):
        self.watched.stop_answering()
        before = _files()
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("FOLDLINE_URL")
            patch.delenv("FOLDLINE_KEY")
            patch.setattr(socket.socket, "connect", lambda *args: self.touch("a socket"))
            patch.setattr(socket, "getaddrinfo", lambda *args, **options: self.touch("a name server"))
            patch.setattr(self, "is_replay", True)
            try:
                yield
            finally:
                assert (self.touched, _files()) == ([], before)

    def seq(self, type, at=0):
        return [record["seq"] for record in self.records() if record["type"] == type][at]

    def records(self):
        return [json.loads(line) for line in self.log.read_text().splitlines()]

    def as_released(self):
        """Take out of the log what the released client did not record."""
        records = self.records()
        for record in records:
            for key in ("prompt", "reply", "types", "raised", "handled"):
                record.get("data", {}).pop(key, None)
        self.log.write_text("".join(json.dumps(record) + "\n" for record in records))


def _files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def world(watched):
    return World(watched)
