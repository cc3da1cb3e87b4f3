"""The `exec` command: runs one command, at most once, after it is approved."""

from __future__ import annotations

import argparse
import contextlib
import os
import shlex
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from ..approvals import Approval, Request
from ..connection import Connection
from ..errors import FoldlineError, InDoubt, NoAnswer, NotApproved, ServerError
from ..values import Json, present
from ..waiting import Patience, log
from . import cuts
from .gate import CommandGate

NOT_ALLOWED = 77
KEPT_BYTES = 256 << 10


def main(options: argparse.Namespace) -> int:
    # Treat SIGTERM as Ctrl-C, so that a job that is cancelled while it waits withdraws its request.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        gate = CommandGate(Connection(), options.run, "exec")
        with contextlib.closing(gate):
            return _ask_and_run(gate, options)
    except FoldlineError as error:
        log.error("%s", error)
        return NOT_ALLOWED


def _ask_and_run(gate: CommandGate, options: argparse.Namespace) -> int:
    args = {"command": shlex.join(options.command), "cwd": str(Path.cwd())}
    details = present(summary=options.summary, folder=args["cwd"], logs_result=True, actor="exec")
    request = Request(options.tool, args, options.id or uuid4().hex, details)
    patience = Patience(options.timeout)
    try:
        approval = _obtain_named(gate, request, patience) if options.id else gate.admit(request, patience, _argv)
    except InDoubt:
        return _earlier_exit_code(gate, request)
    except KeyboardInterrupt:
        if not options.id:
            gate.approvals.withdraw(request)
        raise
    gate.called(request, approval, request.id)
    argv = _argv(approval.args) if approval.edited else options.command
    if approval.edited:
        log.warning("The reviewer changed the command to: %s", shlex.join(argv))
    result = _run(argv, approval.args.get("cwd"))
    code: int = result["exit_code"]
    error = f"The command exited with {code}." if code else None
    gate.record("tool.result", present(ok=not code, result=result, error=error), request.id)
    return code


def _obtain_named(gate: CommandGate, request: Request, patience: Patience) -> Approval:
    """Obtain approval under `--id`. The request stays open on a time-out, so the same command can wait again."""
    approvals = gate.approvals
    try:
        approval = approvals.wait(request, approvals.submit(request, patience), patience)
        _argv(approval.args)
        return approvals.claim(request, approval, patience)
    except NoAnswer as error:
        if error.status == "timeout":
            log.warning("The request stays open. Run the same command again to go on waiting.")
        raise
    except NotApproved as error:
        if error.status == "mismatch":
            approvals.withdraw(request, error)
        gate.refused(request, error)
        raise
    except ServerError as error:
        if error.code == "conflict":
            raise FoldlineError(f"--id {request.id} was used for another command or folder. Give a new id.") from None
        raise


def _argv(args: Any) -> list[str]:
    try:
        command = args["command"]
        argv = shlex.split(command) if isinstance(command, str) else command
        if isinstance(argv, list) and argv and all(isinstance(each, str) for each in [*argv, args.get("cwd", "")]):
            return argv
    except (KeyError, TypeError, ValueError):
        pass
    raise NotApproved("The command was not run: the edited `command` is not a command line.", "mismatch")


def _earlier_exit_code(gate: CommandGate, request: Request) -> int:
    for record in gate.connection.records(gate.run):
        result = record.get("data", {}).get("result")
        if record["type"] == "tool.result" and record.get("correlation_id") == request.id and isinstance(result, dict):
            log.warning("%s has run before and exited with %s. It was not run again.", request.id, result["exit_code"])
            return int(result["exit_code"])
    raise InDoubt(
        f"{request.id} was started before, and is still running or never reported back. It was not run again. "
        "Look at its effect, and give a new --id if it is still needed."
    )


def _run(argv: list[str], cwd: str | None) -> Json:
    try:
        child = subprocess.Popen(argv, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    except (OSError, ValueError) as error:
        log.error("%s cannot be started: %s", argv[0], error)
        return {"exit_code": 127 if isinstance(error, FileNotFoundError) else 126, "stdout": "", "stderr": str(error)}
    # Forward signals and stay alive to record the exit. A terminal sends Ctrl-C to the child by itself.
    signal.signal(signal.SIGTERM, lambda number, frame: child.terminate())
    signal.signal(signal.SIGINT, lambda number, frame: None if os.isatty(0) else child.send_signal(number))
    out, err = _Tee(child.stdout, sys.stdout.fileno()), _Tee(child.stderr, sys.stderr.fileno())
    code = child.wait()
    return {"exit_code": code if code >= 0 else 128 - code, "stdout": out.text(), "stderr": err.text()}


class _Tee:
    """Copies a stream to `target` as it comes, and keeps its start and its end."""

    def __init__(self, source: IO[bytes] | None, target: int) -> None:
        self._kept = bytearray()
        self._dropped = 0
        self._ended = threading.Event()
        self._writing = threading.Lock()
        threading.Thread(target=self._copy, args=(source, target), daemon=True).start()

    def text(self) -> str:
        # Do not wait for the pipe to close: a process left in the background may hold it open for ever.
        while not self._ended.wait(1.0) and self._writing.locked():
            pass
        kept, dropped = bytes(self._kept), self._dropped
        if len(kept) > 2 * KEPT_BYTES:
            start, end = cuts.start_of(kept[:KEPT_BYTES]), cuts.end_of(kept[KEPT_BYTES if dropped else 0 :], KEPT_BYTES)
            kept = start + cuts.gap(dropped + len(kept) - len(start) - len(end)) + end
        return kept.decode(errors="replace")

    def _copy(self, source: IO[bytes], target: int) -> None:
        # If our reader exits, close the pipe, so that the command sees a broken pipe too.
        with contextlib.suppress(OSError), source:
            while chunk := os.read(source.fileno(), 1 << 16):
                self._keep(chunk)
                with self._writing:
                    while chunk:
                        chunk = chunk[os.write(target, chunk) :]
        self._ended.set()

    def _keep(self, chunk: bytes) -> None:
        self._kept += chunk
        excess = max(0, len(self._kept) - 2 * KEPT_BYTES - cuts.KEY_BYTES)
        del self._kept[KEPT_BYTES : KEPT_BYTES + excess]
        self._dropped += excess
