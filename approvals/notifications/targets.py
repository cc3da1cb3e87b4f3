"""Where a project's notifications go. A target's URL holds its credentials, so it is stored encrypted."""

import base64
import json
import os
import secrets
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

from accounts.access import Principal
from accounts.secret import cipher
from approvals.models import Target
from approvals.notifications import sender_process
from runs import project_log
from runs.core.problems import Problem
from runs.store.database import write_transaction

LONGEST_JOB = 60


def _cipher() -> Fernet:
    return cipher("foldline.targets")


def add(who: Principal, *, name: str, kind: str, url: str, notify_on: Sequence[str]) -> str:
    """Add a target. Return the secret that a webhook's messages are signed with, which is not shown again."""
    secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}" if kind == Target.Kind.WEBHOOK else ""
    encrypted = _cipher().encrypt(json.dumps({"url": url, "secret": secret}).encode()).decode()
    target = Target(project=who.project, name=name, kind=kind, encrypted=encrypted, notify_on=list(notify_on))
    if error_text := _run_sender(target, [])[1]:
        raise Problem("bad_target", error_text)
    with write_transaction():
        target.save()
        project_log.record(who.project, who.by, "target.added", {"name": name, "kind": kind})
    return secret


def remove(who: Principal, target: Target) -> None:
    with write_transaction():
        project_log.record(who.project, who.by, "target.removed", {"name": target.name, "kind": target.kind})
        target.delete()


def send(target: Target, messages: list[sender_process.Message]) -> list[str | None]:
    """Send messages. Return for each why it was not delivered, or None."""
    results, error_text = _run_sender(target, messages)
    return results + [error_text or "The target did not answer in time."] * (len(messages) - len(results))


def _run_sender(target: Target, messages: list[sender_process.Message]) -> tuple[list[str | None], str]:
    try:
        job = json.loads(_cipher().decrypt(target.encrypted))
    except InvalidToken:
        return [], "The server's secret has changed since this target was added. Remove it and add it again."
    job |= {"kind": target.kind, "messages": messages, "allow_private": settings.FOLDLINE_NOTIFY_PRIVATE}
    env = {name: value for name, value in os.environ.items() if not name.startswith(("FOLDLINE_", "DATABASE_URL"))}
    command = [sys.executable, "-P", sender_process.__file__]
    try:
        done = subprocess.run(
            command, input=json.dumps(job).encode(), capture_output=True, env=env, timeout=LONGEST_JOB
        )
    except subprocess.TimeoutExpired as late:
        return _results(late.stdout or b""), ""
    last_error = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
    return _results(done.stdout), last_error if done.returncode else ""


def _results(output: bytes) -> list[str | None]:
    results = []
    with suppress(ValueError):  # The last line may be cut short.
        for line in output.splitlines():
            results.append(json.loads(line))
    return results
