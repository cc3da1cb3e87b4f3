"""`hook HOST --check`: says whether the host, started in this folder and environment, would ask before each tool."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from ..connection import Connection
from ..errors import FoldlineError, ServerError
from ..questions import knows_no_questions
from ..values import Json
from . import installed_hooks
from .hosts import Host
from .installed_hooks import Handler

# A key of the trial event. The hook denies such an event, records nothing, and gives its report as the reason.
TRIAL = "foldline_check"
TRIAL_SECONDS = 30

Line = tuple[Literal["ok", "warning", "problem"], str]


def main(host: Host) -> int:
    try:
        lines = list(_examine(host, Path.cwd()))
    except FoldlineError as error:
        lines = [("problem", str(error))]
    for level, text in lines:
        print(f"{level:8} {text}")
    broken = any(level == "problem" for level, _ in lines)
    print(f"The gate is {'not ' * broken}in place for {host.title} in {Path.cwd()}.")
    return int(broken)


def report(host: Host, longest_wait: float, questions: str) -> str:
    """The hook's own side of the trial. It raises unless the server takes its key."""
    connection = Connection()
    try:
        connection.get("foldline-check", timeout=5)
    except ServerError as error:
        if error.status != 404 or not error.code:
            raise
    found = {"url": connection.url, "longest_wait": longest_wait, "can_approve": _can_approve(connection)}
    if host.question_tool:
        found["questions"] = questions if questions == "host" or _takes_questions(connection) else "unknown"
    return json.dumps({TRIAL: host.name, **found})


def _takes_questions(connection: Connection) -> bool:
    """Send a question with no text. Every server refuses it, but not in the same words."""
    try:
        connection.post("foldline-check", "/approvals", {"id": "none", "question": ""}, timeout=5)
    except ServerError as error:
        return not knows_no_questions(error)
    return True


def _can_approve(connection: Connection) -> bool:
    """Send a decision that says nothing. The server checks the right to decide before it reads the body."""
    try:
        connection.post("foldline-check", "/approvals/none/decision", {}, timeout=5)
    except ServerError as error:
        return error.code == "bad_body"
    return False


def _examine(host: Host, folder: Path) -> Iterator[Line]:
    installed = installed_hooks.find(host, folder)
    yield from (("problem", problem) for problem in installed.problems)
    # Never run a command from a project's file: it may be a stranger's.
    gates = [each for each in installed.handlers if each.event == host.before and not each.in_project]
    in_project = {each.path for each in installed.handlers if each.event == host.before and each.in_project}
    if not gates:
        home = installed_hooks.home_file(host)
        if in_project:
            yield (
                "problem",
                f"The hook is only in {min(in_project)}, which may be skipped or edited. Move it to {home}.",
            )
        elif not installed.problems:
            yield "problem", f"{home} has no {host.before} hook of Foldline's. Add it from --print-settings."
        return
    for gate in gates:
        yield "ok", f"{gate.path} has the {host.before} hook."
        yield from _examine_gate(host, gate)
    if len(gates) + len(in_project) > 1:
        yield "warning", "The hook is set more than once, so a call may be asked about twice."
    running = {each.event for each in installed.handlers if not each.off}
    if missing := [event for event in host.recorded if event not in running]:
        yield "warning", f"No hook runs for {', '.join(missing)}, so the record will have gaps."


def _examine_gate(host: Host, gate: Handler) -> Iterator[Line]:
    if gate.matcher not in (None, "", "*", ".*"):
        yield "problem", f'Only tools that match {gate.matcher!r} are gated. Set "matcher" to ".*".'
    if gate.only_if:
        yield "problem", f'Only calls that match {gate.only_if!r} are gated. Remove "if".'
    if gate.background:
        yield "problem", f'{host.title} does not wait for the hook. Remove "async".'
    if gate.off:
        yield "problem", f"{host.title} skips the hook: {gate.off}"
        return
    answer = _try(host, gate)
    if isinstance(answer, str):
        yield "problem", answer
        return
    yield "ok", f"The hook starts and can deny, and {answer['url']} takes its key."
    if answer.get("questions") == "unknown":
        yield "warning", f"The server is too old to take questions, so {host.question_tool} is gated as a tool."
    elif "questions" in answer:
        where = "Foldline" if answer["questions"] == "foldline" else f"{host.title}, once the call is approved"
        yield "ok", f"{host.question_tool} is answered in {where}."
    if answer.get("can_approve"):
        yield "warning", "The key is a person's, so the agent could approve with it. Use `foldline key add NAME`."
    if gate.seconds <= answer["longest_wait"]:
        wait = f"{gate.seconds:g} s, but the hook may take {answer['longest_wait']:g} s"
        yield "problem", f'{host.title} gives up and runs the tool after {wait}. Raise "timeout".'
    if "exit 2" not in gate.command:
        yield "warning", "If the hook is removed or killed, tools will run. Take the command from --print-settings."


def _try(host: Host, gate: Handler) -> Json | str:
    """Run the command as the host would. Gives the hook's report, or what went wrong."""
    environment = dict(os.environ)
    if host.name == "gemini" and (environment.get("GITHUB_SHA") or environment.get("SURFACE") == "Github"):
        environment = {name: value for name, value in environment.items() if not name.startswith("FOLDLINE_")}
    event = json.dumps({"hook_event_name": host.before, TRIAL: True}).encode()
    command = [*_shell(host), gate.command]
    try:
        done = subprocess.run(
            command, input=event, env=environment | gate.env, capture_output=True, timeout=TRIAL_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"The hook's command did not finish: {error}"
    stdout = done.stdout.decode(errors="replace")
    if done.returncode or (reason := host.reason_denied(stdout)) is None:
        said = " ".join((done.stderr.decode(errors="replace") + stdout).split()) or "nothing"
        return f"The hook gave no denial that {host.title} reads. It exited with {done.returncode} and said: {said}"
    try:
        answer: Json = json.loads(reason)
    except ValueError:
        return f"The hook denies every call: {reason}"
    return answer if answer[TRIAL] == host.name else f"The command says `hook {answer[TRIAL]}`, not `hook {host.name}`."


def _shell(host: Host) -> list[str]:
    if sys.platform != "win32":
        return ["bash" if host.name == "gemini" else "sh", "-c"]
    return [shutil.which("pwsh") or "powershell", "-NoProfile", "-NonInteractive", "-Command"]
