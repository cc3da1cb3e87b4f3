"""The server's end of the sender process, which runs only while there is something to send."""

import json
import os
import selectors
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from django.conf import settings

from approvals.notifications import sender_process

LONGEST_JOB = 60
_SPARE_SECONDS = 15  # After which a job that should have ended is given up on.


@dataclass
class Result:
    failures: list[str | None] = field(default_factory=list)  # For each message tried, why it failed, or None.
    error: str = ""  # Why the job ended before it had tried them all.


class Sender:
    """Jobs run side by side in one process, so a silent target costs it a thread, and the server none."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._open: dict[int, tuple[Result, float]] = {}  # Each job's result so far, and when to give up on it.
        self._ended: dict[int, Result] = {}
        self._unread = b""
        self._count = 0

    def submit(self, job: dict[str, Any]) -> int:
        """Start a job, and return the number under which `collect` will give its result."""
        process = self._process = self._process or _start()
        self._count += 1
        self._open[self._count] = Result(), time.monotonic() + LONGEST_JOB + _SPARE_SECONDS
        assert process.stdin
        with suppress(BrokenPipeError):  # `collect` finds that it has died.
            process.stdin.write(json.dumps(job | {"number": self._count, "seconds": LONGEST_JOB}).encode() + b"\n")
            process.stdin.flush()
        return self._count

    def collect(self, seconds: float = 0) -> dict[int, Result]:
        """The jobs that have ended. It waits this long for the process to say something."""
        if self._process and not self._read(self._process, seconds):
            for number in list(self._open):
                self._end(number, "The process that sends notifications stopped.")
        for number in [number for number, (_, deadline) in self._open.items() if deadline < time.monotonic()]:
            self._end(number, sender_process.TOO_SLOW)
        if self._process and not self._open:
            with suppress(BrokenPipeError), self._process as process:
                self._process, self._unread = None, b""
                process.kill()
        ended, self._ended = self._ended, {}
        return ended

    def _read(self, process: "subprocess.Popen[bytes]", seconds: float) -> bool:
        """Take in what the process has said. Return whether it is still there."""
        assert process.stdout
        with selectors.DefaultSelector() as selector:
            selector.register(process.stdout, selectors.EVENT_READ)
            while selector.select(seconds):
                if not (chunk := os.read(process.stdout.fileno(), 65536)):
                    return False
                *lines, self._unread = (self._unread + chunk).split(b"\n")
                for number, kind, text in map(json.loads, lines):
                    if number in self._open and kind == "tried":
                        self._open[number][0].failures.append(text)
                    elif number in self._open:
                        self._end(number, text)
                seconds = 0
        return True

    def _end(self, number: int, error: str) -> None:
        result = self._ended[number] = self._open.pop(number)[0]
        result.error = error


def _start() -> "subprocess.Popen[bytes]":
    env = {name: value for name, value in os.environ.items() if not name.startswith(("FOLDLINE_", "DATABASE_URL"))}
    command = [sys.executable, "-P", sender_process.__file__, *["--private"] * settings.FOLDLINE_NOTIFY_PRIVATE]
    # Libraries log URLs, which hold secrets. A session of its own keeps Ctrl-C from ending it in mid-send.
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, env=env, start_new_session=True)


def run(job: dict[str, Any]) -> Result:
    """Run one job in a process of its own, and wait for it."""
    sender = Sender()
    number = sender.submit(job)
    while not (ended := sender.collect(1)):
        pass
    return ended[number]
