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

from ..approvals import Approval, Request
from ..connection import Connection, checked_id, to_run_id
from ..drivers import in_thread
from ..errors import FoldlineError, NotApproved, ServerError
from ..link import BRIEFLY
from ..questions import NO_QUESTIONS, obtain_answer, question
from ..values import Json, describe, present
from ..waiting import Patience, log
from . import hook_check, hook_questions, results, shell_command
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
        self._only_records = self._is_asking = False
        # Expire with the hook, so that the card's countdown is true and a killed hook leaves no live card.
        self._expires_in = int(self.timeout) + 2

    def answer(self) -> Reply:
        event = json.loads(b"".join(iter(lambda: os.read(0, 1 << 16), b"")))
        name = event.get("hook_event_name") or (self._host.after[0] if "tool_response" in event else self._host.before)
        # Gate on any host's name for the event before a tool, so that a wrong host argument lets nothing through.
        self._only_records = name not in {host.before for host in HOSTS.values()}
        if self._only_records and name not in self._host.recorded:
            return Reply()
        if event.get(hook_check.TRIAL):
            return self._host.deny(hook_check.report(self._host, self.timeout + GRACE, self._options.questions))
        connection, title = Connection(), f"{self._options.host} in {Path(event.get('cwd') or Path.cwd()).name}"
        run = self._options.run or self._run_id(connection, str(event.get("session_id") or "session"), title)
        gate = CommandGate(connection, run, self._options.host)
        try:
            gate.name_run(title)
            if not self._only_records:
                return self._ask(gate, event) or self._before(gate, event)
            if name == self._host.prompt:
                gate.record("message", {"role": "user", "content": event.get("prompt")})
            elif name == self._host.turn_end:
                _close_unreported_calls(gate, event.get("turn_id"))
            elif not self._was_asked(gate, event):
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
        lead = "Foldline has no answer to this question." if self._is_asking else "Foldline did not allow this call."
        return self._host.deny(f"{lead} {why}")

    def _run_id(self, connection: Connection, session: str, title: str) -> str:
        patience = Patience(0) if self._only_records else self._patience
        try:
            return patience.retry(lambda: run_for_session(connection, self._options.host, session, title))
        except FoldlineError:
            if not self._only_records:
                raise
            return to_run_id(f"{self._options.host}-{session}")  # The event can still be spooled.

    def _questions_in(self, event: Json) -> list[Json]:
        is_ours = self._options.questions == "foldline" and self._host.question_tool is not None
        is_question = is_ours and event.get("tool_name") == self._host.question_tool
        return hook_questions.questions_in(event.get("tool_input")) if is_question else []

    def _ask(self, gate: CommandGate, event: Json) -> Reply | None:
        """Answer the model's questions from Foldline. None if this is to be gated as any other call."""
        if not (asked := self._questions_in(event)):
            return None
        self._is_asking = True
        id = _question_id(gate, event, asked)
        request = question(*hook_questions.form_for(asked), id, expires_in=self._expires_in, actor=gate.actor)
        try:
            answer = obtain_answer(gate.approvals, request, self._patience)
        except ServerError as error:
            if error.code != NO_QUESTIONS:
                raise
            self._is_asking = False
            return None
        return self._host.allow("Answered in Foldline.", hook_questions.answered(asked, answer))

    def _was_asked(self, gate: CommandGate, event: Json) -> bool:
        """Whether this is the result of a question, which the log has already. It was never a call."""
        if not (asked := self._questions_in(event)):
            return False
        try:
            if id := _question_id(gate, event, asked):
                gate.connection.get(gate.run, f"/approvals/{id}", timeout=BRIEFLY)
        except FoldlineError as error:
            return not isinstance(error, ServerError)
        return True

    def _before(self, gate: CommandGate, event: Json) -> Reply:
        tool, args = event["tool_name"], event.get("tool_input", {})
        args = args if isinstance(args, dict) else {"input": args}
        folder = Path(event.get("cwd") or ".").absolute()
        # Nothing here may differ from call to call, such as the call's id, or no grant would cover the next.
        details = present(
            folder=str(folder), preview=preview_of(tool, args, folder), expires_in=self._expires_in, actor=gate.actor
        )
        request = Request(tool, args, details=details)

        def vet(approved: Json) -> None:
            needs_object(approved)
            self._host.vet(tool, args, approved)

        approval = gate.admit(request, self._patience, vet)
        # A call with no id is joined to its result by its arguments, which are not certain after an edit.
        unnamed_edit = approval.edited and "tool_use_id" not in event
        gate.called(request, approval, None if unnamed_edit else _call_id(gate, event), turn=event.get("turn_id"))
        return self._host.allow(_why_allowed(approval), approval.args if approval.edited else None)


def _why_allowed(approval: Approval) -> str:
    if approval.decided_by.startswith("grant:"):  # Its reason names who gave it.
        return f"Approved in Foldline by grant {approval.decided_by.removeprefix('grant:')}. {approval.reason}"
    return f"Approved in Foldline by {approval.decided_by}."


def _question_id(gate: CommandGate, event: Json, asked: list[Json]) -> str | None:
    """The same before and after the tool, and for a hook that is set twice."""
    call_id, texts = event.get("tool_use_id"), [each["question"] for each in asked]
    return f"question-{gate.connection.fingerprint(call_id, texts)}" if call_id else None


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
    questions = ["--questions", "host"] if options.questions == "host" else []
    command = shell_command.join([*program, "hook", host.name, "--timeout", f"{timeout:.10g}", *run, *questions])
    print(json.dumps(host.settings(command, timeout), indent=2))
    print(
        f"Merge this into {home_file(host)}{host.next_step}, and set FOLDLINE_URL and FOLDLINE_KEY for the host. "
        f"Then run: foldline-client hook {host.name} --check",
        file=sys.stderr,
    )
    return 0
