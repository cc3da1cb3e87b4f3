"""Callbacks, which wake an agent that did not wait. Each allowed prefix is a target, so the outbox sends them."""

from contextlib import suppress
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet

from accounts import clock
from accounts.models import Project
from approvals.core import callback_urls
from approvals.core.model import Approval
from approvals.models import Callback, Target
from approvals.notifications import messages, outbox, sender_process, targets
from runs import log, project_log
from runs.core.json.values import Json
from runs.core.text import clip
from runs.models import PROJECT_LOG, Run


class Allowed(NamedTuple):
    target: Target
    url: str


def prefixes(project: Project) -> QuerySet[Target]:
    return Target.objects.filter(project=project, kind=Target.Kind.CALLBACK).order_by("pk")


def allow(project: Project, key: str, prefix: str, *, by: str) -> str:
    """Let a runtime key be called back under a prefix. Return the signing secret, which is not shown again."""
    address, secret = _reachable(prefix), targets.new_secret()
    if address.has_query:
        raise callback_urls.bad("A prefix has no query. A request's own URL may have one.")
    with log.writing(project, by) as transaction:
        writer = transaction.open(PROJECT_LOG)
        found = project.keys.filter(name__iexact=clip(key), user=None).first()
        if found is None or found.status != "active":
            raise callback_urls.bad(f"{project.name} has no active runtime key {key[:64]!r}.")
        # Otherwise a receiver could not know which secret to expect.
        for other in prefixes(project).filter(name=found.name):
            if address.is_under(theirs := callback_urls.parse(other.prefix)) or theirs.is_under(address):
                raise callback_urls.bad(f"That key has the prefix {other.prefix}, which overlaps. Remove it first.")
        stored = targets.encrypted({"url": prefix, "secret": secret})
        kind = Target.Kind.CALLBACK
        Target.objects.create(
            project=project, name=found.name, kind=kind, prefix=prefix, encrypted=stored, notify_on=[]
        )
        writer.add(project_log.event("target.added", {"name": found.name, "kind": kind.value, "prefix": prefix}))
    return secret


def check(project: Project, by: str, url: Json) -> Allowed:
    """Raise Problem unless whoever asks may be called back there."""
    address, (kind, _, name) = _reachable(url), by.partition(":")
    for target in prefixes(project).filter(name=name) if kind == "key" else ():
        if address.is_under(callback_urls.parse(target.prefix)):
            return Allowed(target, url)
    fix = "An admin allows one for a runtime key under Settings → Notifications."
    raise callback_urls.bad(f"callback_url is under no prefix that is allowed for {by}. {fix}")


def _reachable(url: Json) -> callback_urls.Address:
    """A name is not looked up here. The sender checks what it resolves to, as it connects."""
    address = callback_urls.parse(url)
    is_private = address.host.rpartition(".")[2] == "localhost"
    with suppress(ValueError):
        is_private = not sender_process.is_public(address.host)
    if is_private and not settings.FOLDLINE_NOTIFY_PRIVATE:
        raise callback_urls.bad(sender_process.PRIVATE)
    return address


def remember(run: Run, id: str, allowed: Allowed) -> None:
    fields = {"target": allowed.target, "encrypted": targets.encrypted({"url": allowed.url})}
    Callback.objects.update_or_create(run=run, approval=id, defaults=fields)


def newest_first(run: Run) -> list[str]:
    """The ids of a run's latest requests that have a callback."""
    return list(Callback.objects.filter(run=run).order_by("-pk").values_list("approval", flat=True)[:100])


def queue(project: Project, run: Run, approval: Approval) -> None:
    """Queue the callback of a closed request, if it has one."""
    for callback in Callback.objects.filter(run=run, approval=approval.id).select_related("target"):
        payload = messages.payload_of(approval, project.name, approval.status, clock.now())
        outbox.queue(callback.target, payload, encrypted=callback.encrypted)
