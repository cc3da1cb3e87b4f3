"""The tables of Slack targets, their messages, and people's linked accounts."""

from django.db import models

from accounts import clock
from accounts.models import User
from approvals.models import Target
from runs.models import Run


class SlackTarget(models.Model):
    """What a Slack target has besides its `Target`, which holds its tokens and its channel."""

    target = models.OneToOneField(Target, models.CASCADE, primary_key=True, related_name="slack")
    workspace = models.CharField(max_length=32)  # Slack's id of it.
    workspace_name = models.TextField()
    is_interactive = models.BooleanField(default=False)  # The admin's opt-in to details and buttons.
    free_at = models.DateTimeField(default=clock.now)  # Until then a server is sending, or Slack wants a pause.
    connection_error = models.TextField(null=True)  # Empty once a server has connected.


class SlackMessage(models.Model):
    """One request's message in one channel. With an `error` and no `due_at`, it has been given up on."""

    target = models.ForeignKey(Target, models.CASCADE, related_name="slack_messages")
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    approval = models.CharField(max_length=200)
    is_for_alarm = models.BooleanField(default=False)  # The target was told of nothing else about the request.
    created_at = models.DateTimeField(auto_now_add=True)

    due_at = models.DateTimeField(null=True, db_index=True)
    version = models.BigIntegerField(default=0)  # Counts changes, so that one made in mid-send is not lost.
    ping = models.CharField(max_length=16, default="")  # A change that people have yet to be alerted to.
    ping_at = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    error = models.TextField(default="")

    channel = models.CharField(max_length=32, default="")  # With `ts`, Slack's id of the message.
    ts = models.CharField(max_length=32, default="")
    sent_at = models.DateTimeField(null=True)
    content_hash = models.CharField(max_length=64, default="")
    digest = models.TextField(default="")  # That of the request as its buttons decide it. Empty with no buttons.
    digest_changed_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "approval", "target"], name="one_slack_message")]
        indexes = [models.Index(fields=["ts"], name="slack_message_by_ts")]


class SlackLink(models.Model):
    """A Slack account whose clicks count as a user's, in each of that user's projects."""

    workspace = models.CharField(max_length=32)
    slack_user = models.CharField(max_length=32)
    workspace_name = models.TextField()
    slack_name = models.TextField()
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["workspace", "slack_user"], name="one_slack_link")]


class SlackCode(models.Model):
    """A user's latest one-time code for making a link."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="+")
    hash = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()
