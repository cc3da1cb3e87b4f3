"""Where a project's notifications go. A target's URL holds its credentials, so it is stored encrypted."""

import base64
import json
import secrets
from collections.abc import Sequence
from typing import Any

from cryptography.fernet import Fernet, InvalidToken

from accounts.access import Principal
from accounts.secret import cipher
from approvals.core.routing import Route
from approvals.models import Delivery, Target
from approvals.notifications import sender, sender_process
from runs import project_log
from runs.core.problems import Problem
from runs.store.database import write_transaction

OTHER_SECRET = "The server's secret has changed since this target was added. Remove it and add it again."
_ANY = Route()


def _cipher() -> Fernet:
    return cipher("foldline.targets")


def encrypted(fields: dict[str, str]) -> str:
    return _cipher().encrypt(json.dumps(fields).encode()).decode()


def decrypted(stored: Target | Delivery) -> dict[str, str] | None:
    """None if it was stored under another secret."""
    try:
        return dict(json.loads(_cipher().decrypt(stored.encrypted)))
    except InvalidToken:
        return None


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def add(who: Principal, *, name: str, kind: str, url: str, notify_on: Sequence[str], route: Route = _ANY) -> str:
    """Add a target. Return the secret that a webhook's messages are signed with, which is not shown again."""
    secret = new_secret() if kind == Target.Kind.WEBHOOK else ""
    stored, choices = encrypted({"url": url, "secret": secret}), choices_of(notify_on, route)
    target = Target(project=who.project, name=name, kind=kind, encrypted=stored, **choices)
    if error_text := sender.run({"url": url, "secret": secret, "kind": kind, "messages": []}).error:
        raise Problem("bad_target", error_text)
    with write_transaction():
        target.save()
        project_log.record(who.project, who.by, "target.added", {"name": name, "kind": kind, **choices})
    return secret


def reroute(who: Principal, target: Target, *, notify_on: Sequence[str], route: Route) -> None:
    """Change what a target hears of."""
    choices = choices_of(notify_on, route)
    with write_transaction():
        project_log.record(who.project, who.by, "target.changed", {"name": target.name, "kind": target.kind, **choices})
        Target.objects.filter(pk=target.pk).update(**choices)


def choices_of(notify_on: Sequence[str], route: Route) -> dict[str, list[str]]:
    return {"notify_on": list(notify_on), **{name: list(values) for name, values in route._asdict().items()}}


def remove(target: Target, *, by: str) -> None:
    named = {"name": target.name, "kind": target.kind} | ({"prefix": target.prefix} if target.prefix else {})
    with write_transaction():
        project_log.record(target.project, by, "target.removed", named)
        target.delete()


def job_for(target: Target, messages: list[sender_process.Message]) -> dict[str, Any] | None:
    """What the sender needs, or None if the target was stored under another secret."""
    stored = decrypted(target)
    return stored and {**stored, "kind": target.kind, "messages": messages}
