"""Decides by a click on a message's button, or by the form that it opened. A refusal is raised as a Problem."""

from datetime import timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.core import signing

from accounts import access, clock
from accounts.access import Principal
from approvals import inbox, policies, reservations, services
from approvals.core.model import Approval
from approvals.core.repeats import is_repeat
from approvals.slack import api, content, credentials, modals, sync
from approvals.slack.models import SlackLink, SlackMessage
from approvals.slack.payloads import Click, Interaction, Submission
from runs.core.problems import Problem, conflict, forbidden

# An update swaps the buttons under the pointer, so a click just after it was meant for what stood there before.
READING_TIME = timedelta(seconds=5)
_UNKNOWN = "Foldline does not know this message, or no longer does. Decide in Foldline."


class NotLinked(Problem):
    def __init__(self, page: str) -> None:
        super().__init__("not_linked", "Your Slack account is not linked to Foldline yet.", status=403)
        self.page = page


class _Case(NamedTuple):
    """A request, and a person who may act on its message."""

    message: SlackMessage
    approval: Approval
    who: Principal
    digest: str  # The one that they were shown.


def on_click(click: Click) -> None:
    action = click.actions[0]
    case = _case(click, action.value, channel=click.container.channel_id, ts=click.container.message_ts)
    if action.action_id not in (content.APPROVE, content.REJECT, content.ANSWER):
        raise Problem("bad_body", _UNKNOWN)
    changed_at = case.message.digest_changed_at
    is_unread = changed_at and clock.now() < changed_at + READING_TIME
    if is_unread and _is_pending(case) and action.action_id == content.APPROVE:
        raise conflict("stale", "The request changed a moment ago. Read it again, then decide.")
    if action.action_id == content.APPROVE:
        _check_totals(case)
        _decide(case, approves=True)
    else:
        _open_form(case, click, is_answer=action.action_id == content.ANSWER)


def on_submission(submission: Submission) -> None:
    try:
        pk, digest, is_answer = signing.loads(submission.view.private_metadata, salt=_salt(submission))
    except signing.BadSignature:
        raise forbidden("unknown_message", _UNKNOWN) from None
    case, values = _case(submission, digest, pk=pk), submission.view.state.values
    if is_answer:
        answer = modals.answer_from(case.approval.request.schema, values)
        _decide(case, approves=True, answer=answer)
    else:
        _decide(case, approves=False, reason=modals.reason_from(values))


def _salt(sender: Interaction) -> str:
    """Any app in the workspace can open a form, so ours are signed, for one app and one person."""
    return f"foldline.slack.form:{sender.api_app_id}:{sender.team.id}:{sender.user.id}"


def _case(sender: Interaction, digest: str, **which: Any) -> _Case:
    posted = SlackMessage.objects.filter(target__slack__workspace=sender.team.id, **which)
    message = posted.select_related("target__slack", "target__project", "run").first()
    if message is None or (approval := sync.approval_of(message)) is None:
        raise forbidden("unknown_message", _UNKNOWN)
    if not message.target.slack.is_interactive:
        raise forbidden("not_interactive", "Deciding in Slack is turned off for this channel. Decide in Foldline.")
    case = _Case(message, approval, _principal(sender, message.target.project.name), digest)
    if _is_pending(case):
        if cause := content.why_only_a_link(approval) or inbox.why_not(case.who, approval):
            raise forbidden("cannot_decide", cause)
        if not message.digest:
            raise forbidden("cannot_decide", "This message does not show the request whole. Decide in Foldline.")
        if not digest == message.digest == approval.digest:
            raise conflict("stale", "The request changed after you read it. Read it again, then decide.")
    return case


def _principal(sender: Interaction, project: str) -> Principal:
    link = SlackLink.objects.filter(workspace=sender.team.id, slack_user=sender.user.id).first()
    if link is None:
        page = f"{settings.FOLDLINE_URL}/p/{project}/settings/slack/"
        raise NotLinked(page)
    if (who := access.for_member(link.user_id, project)) is None:
        raise forbidden("not_a_member", f"Your Foldline account is disabled, or is not in the project {project}.")
    return who


def _check_totals(case: _Case) -> None:
    """A message does not follow a limit's total. Nobody may go over one by more than they were told."""
    project, told = case.who.project, case.approval.terms.over_note or ""
    [standings] = reservations.of_pending(project, policies.in_force(project), [case.approval], clock.now())
    if _is_pending(case) and (news := [each.reason for each in standings if each.is_over and each.reason not in told]):
        raise conflict("stale", f"The total has changed since this message. {' '.join(news)} Decide in Foldline.")


def _is_pending(case: _Case) -> bool:
    return case.approval.status_at(clock.now()) == "pending"


def _open_form(case: _Case, click: Click, *, is_answer: bool) -> None:
    message, approval, now = case.message, case.approval, clock.now()
    if not _is_pending(case):
        raise conflict("already_decided", f"This request is {approval.status_at(now)} already.")
    if is_answer and not approval.request.is_question:
        raise Problem("bad_body", "This request is not a question. Approve it or reject it.")
    metadata = signing.dumps([message.pk, case.digest, is_answer], salt=_salt(click))
    if is_answer:
        view = modals.for_answer(approval, metadata)
    else:
        view = modals.for_reason(approval, content.brief(approval, sync.place_of(message), now).text, metadata)
    try:
        api.call(credentials.of(message.target).bot_token, "views.open", trigger_id=click.trigger_id, view=view)
    except api.Failure as failure:
        if failure.code != "exchanged_trigger_id":  # The same click came twice, and the form is open.
            cause = "Foldline was too slow." if failure.code == "expired_trigger_id" else failure
            raise Problem("no_form", f"The form did not open. {cause} Click again, or decide in Foldline.") from None


def _decide(case: _Case, **decision: Any) -> None:
    message, who = case.message, case.who
    channel = f"slack:{message.target.slack.workspace}/{message.channel}"
    try:
        services.decide(who, message.run.slug, message.approval, digest=case.digest, channel=channel, **decision)
    except Problem as problem:
        after = sync.approval_of(message) if problem.code == "already_decided" else None
        if not (after and is_repeat(after, who.by, digest=case.digest, **decision)):
            raise
