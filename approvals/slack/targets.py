"""What an admin does with a Slack target, and how its messages fare."""

from collections.abc import Iterable, Sequence

from django.conf import settings
from django.db.models import Count, Max, Q, QuerySet

from accounts import clock
from accounts.access import Principal
from accounts.models import Project
from approvals.core.routing import Route
from approvals.models import ApprovalRow, Target
from approvals.notifications import targets
from approvals.slack import api, blocks, credentials, marks
from approvals.slack.credentials import Credentials
from approvals.slack.models import SlackMessage, SlackTarget
from runs import project_log
from runs.core.problems import Problem
from runs.core.text import clip
from runs.store.database import write_transaction


def add(
    who: Principal, *, name: str, given: Credentials, is_interactive: bool, notify_on: Sequence[str], route: Route
) -> None:
    """Check both tokens with Slack, and add the target. A Problem's code is the field that is at fault."""
    field = "bot_token"
    try:
        bot = api.call(given.bot_token, "auth.test")
        if not bot.get("bot_id") or bot.get("is_enterprise_install"):
            raise api.Failure("It must be the token of a bot that is installed in one workspace.")
        field = "app_token"
        api.call(given.app_token, "apps.connections.open")
    except api.Failure as failure:
        raise Problem(field, str(failure)) from None
    stored, choices = targets.encrypted(given._asdict()), targets.choices_of(notify_on, route)
    with write_transaction():
        target = Target.objects.create(
            project=who.project, name=name, kind=Target.Kind.SLACK, encrypted=stored, **choices
        )
        workspace = {"workspace": bot["team_id"], "workspace_name": clip(bot.get("team") or bot["team_id"])}
        slack = SlackTarget.objects.create(target=target, is_interactive=is_interactive, **workspace)
        _log(who, slack, "target.added", **choices)


def set_interactive(who: Principal, slack: SlackTarget, *, is_interactive: bool) -> None:
    """Opt in or out. The messages of pending requests gain or lose their details and buttons."""
    slack.is_interactive = is_interactive
    with write_transaction():
        if SlackTarget.objects.filter(pk=slack.pk, is_interactive=not is_interactive).update(
            is_interactive=is_interactive
        ):
            _log(who, slack, "target.changed")
    pending = ApprovalRow.objects.filter(project=who.project, status="pending", is_in_slack=True)
    for run, id in list(pending.values_list("run", "slug")):
        with write_transaction():  # One at a time, since appends lock these rows in an order of their own.
            marks.mark(SlackMessage.objects.filter(target=slack.pk, run=run, approval=id))


def _log(who: Principal, slack: SlackTarget, type: str, **more: list[str]) -> None:
    data = {"name": slack.target.name, "kind": slack.target.kind, "workspace": slack.workspace, **more}
    project_log.record(who.project, who.by, type, data | {"details_and_decisions": slack.is_interactive})


def send_test(target: Target) -> str:
    """Post now, and return why that failed, if it did."""
    name = target.project.name
    inbox = blocks.link(f"{settings.FOLDLINE_URL}/p/{name}/approvals/", "Open in Foldline")
    try:
        stored = credentials.of(target)
        api.post(stored.bot_token, stored.channel, **blocks.notice(f"Requests in {name} arrive here.", inbox))
    except api.Failure as failure:
        return str(failure)
    retry_failed(target)  # Whatever was wrong has been put right.
    return ""


def retry_failed(target: Target) -> int:
    failed = SlackMessage.objects.select_for_update(skip_locked=True).filter(target=target).exclude(error="")
    with write_transaction():
        return SlackMessage.objects.filter(pk__in=failed).update(attempts=0, due_at=clock.now())


def failures(project: Project) -> QuerySet[SlackMessage]:
    failed = SlackMessage.objects.filter(target__project=project).exclude(error="")
    return failed.select_related("target").order_by("-pk")[:20]


def note_deliveries(listed: Iterable[Target]) -> None:
    """Give the Slack targets among these the figures that the outbox gives the others."""
    for target in listed:
        if target.kind == Target.Kind.SLACK:
            vars(target).update(
                SlackMessage.objects.filter(target=target).aggregate(
                    last_sent=Max("sent_at"),
                    waiting=Count("pk", filter=Q(due_at__lte=clock.now()) | Q(due_at__isnull=False, attempts__gt=0)),
                    given_up=Count("pk", filter=Q(due_at=None, attempts__gt=0)),
                )
            )
