"""The `hook` command: gates a coding agent's tool calls.

A host runs the tool when its hook crashes or times out. So before a tool runs, every path prints an
explicit answer, and every outcome but a claimed approval is a denial.
"""

from __future__ import annotations

import argparse
import json
import logging
import os
import signal
import sys
from pathlib import Path

from ..approvals import Request
from ..connection import Connection, checked_id, to_run_id
from ..drivers import in_thread
from ..errors import FoldlineError, NotApproved
from ..values import Json, describe, present
from ..waiting import Patience, log
from . import hook_check, results, shell_command
from .gate import CommandGate, needs_object
from .hosts import HOSTS, Host, Reply
from .installed_hooks import home_file
from .previews import preview_of
from .run_ids import run_for_session

# With GRACE, this is under 60 s, the shortest default time-out of any host.
DEFAULT_TIMEOUT = 45.0
SETTINGS_TIMEOUT = 540.0
GRACE = 8.0
LONGEST_OUTAGE = 15.0


def main(options: argparse.Namespace) -> int:
    host = HOSTS[options.host]
    if options.print_settings:
        return _print_settings(host, options)
    if options.check:
        return hook_check.main(host)
    log.setLevel(logging.ERROR)  # Hosts show stderr to the model as the reason.
    hook = _Hook(host, options)
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # In a thread, so that nothing it blocks on, stdin included, can outlast the deadline.
        reply = in_thread(hook.answer).result(hook.timeout + GRACE)
    except BaseException as error:
        reply = hook.failed(error)
    for text, stream in ((reply.stdout, sys.stdout), (reply.stderr, sys.stderr)):
        if text:
            print(text, file=stream, flush=True)
    return 0


class _Hook:
    def __init__(self, host: Host, options: argparse.Namespace) -> None:
        self.timeout: float = DEFAULT_TIMEOUT if options.timeout is None else options.timeout
        self._patience = Patience(self.timeout, LONGEST_OUTAGE)
        self._host = host
        self._options = options
        self._only_records = False

    def answer(self) -> Reply:
        event = json.loads(b"".join(iter(lambda: os.read(0, 1 << 16), b"")))
        name = event.get("hook_event_name") or (self._host.after[0] if "tool_response" in event else self._host.before)
        # Gate on any host's name for the event before a tool, so that a wrong host argument lets nothing through.
        self._only_records = name not in {host.before for host in HOSTS.values()}
        if self._only_records and name not in self._host.recorded:
            return Reply()
        if event.get(hook_check.TRIAL):
            return self._host.deny(hook_check.report(self._host, self.timeout + GRACE))
        connection, title = Connection(), f"{self._options.host} in {Path(event.get('cwd') or Path.cwd()).name}"
        run = self._options.run or self._run_id(connection, str(event.get("session_id") or "session"), title)
        gate = CommandGate(connection, run, self._options.host)
        try:
            gate.name_run(title)
            if not self._only_records:
                return self._before(gate, event)
            if name == self._host.prompt:
                gate.record("message", {"role": "user", "content": event.get("prompt")})
            elif name == self._host.turn_end:
                _close_unreported_calls(gate, event.get("turn_id"))
            else:
                gate.record("tool.result", self._host.outcome(event), _call_id(gate, event))
            return Reply()
        finally:
            gate.close(2.0)

    def failed(self, error: BaseException) -> Reply:
        why = (
            str(error) if isinstance(error, FoldlineError) else f"The hook could not get an answer ({describe(error)})."
        )
        if isinstance(error, NotApproved) and error.status == "mismatch":
            why = error.reason
        if self._only_records:
            return Reply(stderr=f"Foldline did not record this: {why}")
        return self._host.deny(f"Foldline did not allow this call. {why}")

    def _run_id(self, connection: Connection, session: str, title: str) -> str:
        patience = Patience(0) if self._only_records else self._patience
        try:
            return patience.retry(lambda: run_for_session(connection, self._options.host, session, title))
        except FoldlineError:
            if not self._only_records:
                raise
            return to_run_id(f"{self._options.host}-{session}")  # The event can still be spooled.

    def _before(self, gate: CommandGate, event: Json) -> Reply:
        tool, args = event["tool_name"], event.get("tool_input", {})
        args = args if isinstance(args, dict) else {"input": args}
        details = present(
            preview=preview_of(tool, args, Path(event.get("cwd") or ".")),
            # Expire with the hook, so that the card's countdown is true and a killed hook leaves no live card.
            expires_in=int(self.timeout) + 2,
            actor=gate.actor,
        )
        request = Request(tool, args, details=details)

        def vet(approved: Json) -> None:
            needs_object(approved)
            self._host.vet(tool, args, approved)

        approval = gate.admit(request, self._patience, vet)
        # A call with no id is joined to its result by its arguments, which are not certain after an edit.
        unnamed_edit = approval.edited and "tool_use_id" not in event
        gate.called(request, approval, None if unnamed_edit else _call_id(gate, event), turn=event.get("turn_id"))
        reason = f"Approved in Foldline by {approval.decided_by}."
        return self._host.allow(reason, approval.args if approval.edited else None)


def _call_id(gate: CommandGate, event: Json) -> str:
    return event.get("tool_use_id") or gate.connection.fingerprint(event.get("tool_name"), event.get("tool_input"))


def _close_unreported_calls(gate: CommandGate, turn: str | None) -> None:
    """Codex sends no event after a tool that failed. A command may outlive its turn, and is reported when it ends."""
    if turn is None:
        return
    gate.outbox.flush(Patience(5))
    unreported = set()
    for record in gate.connection.records(gate.run):
        data = record.get("data", {})
        if record["type"] == "tool.called" and data.get("turn") == turn and data.get("tool") != "Bash":
            unreported.add(record.get("correlation_id"))
        elif record["type"] == "tool.result":
            unreported.discard(record.get("correlation_id"))
    for call_id in sorted(filter(None, unreported)):
        gate.record("tool.result", results.unknown("Codex reported no result, as when a tool fails."), call_id)


def _print_settings(host: Host, options: argparse.Namespace) -> int:
    timeout = SETTINGS_TIMEOUT if options.timeout is None else options.timeout
    # Use a full path: a command that the host cannot find is a failed hook, and the tool would run.
    # With -P, a file in the agent's folder cannot stand in for one of our modules.
    program = [Path(sys.executable).as_posix(), *["-P"] * (sys.version_info >= (3, 11)), "-m", "foldline_client"]
    if Path(sys.argv[0]).stem == "foldline-client":
        program = [Path(sys.argv[0]).absolute().as_posix()]
    run = ["--run", checked_id(options.run)] if options.run else []
    command = shell_command.join([*program, "hook", host.name, "--timeout", f"{timeout:.10g}", *run])
    print(json.dumps(host.settings(command, timeout), indent=2))
    print(
        f"Merge this into {home_file(host)}{host.next_step}, and set FOLDLINE_URL and FOLDLINE_KEY for the host. "
        f"Then run: foldline-client hook {host.name} --check",
        file=sys.stderr,
    )
    return 0
