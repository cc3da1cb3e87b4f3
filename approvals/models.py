"""The tables of approvals, policies and notifications."""

from datetime import timedelta
from functools import cached_property

import msgspec
from django.db import models

from accounts import clock
from accounts.models import Project
from approvals.core.model import Approval
from approvals.core.policy import RISKS
from runs.core.text import label
from runs.models import Run

# The columns of a row that repeat an attribute of `Approval`.
_COPIED = ("seq", "status", "requested_by", "requested_at", "expires_at", "closed_at", "decided_by", "due_at")


class StoredApproval(models.Model):
    slug = models.CharField(max_length=200)  # The approval's id.
    outcome = models.CharField(max_length=16, null=True)
    document = models.TextField()  # JSON of approvals.core.model.Approval.

    class Meta:
        abstract = True

    @cached_property
    def approval(self) -> Approval:
        return msgspec.json.decode(self.document, type=Approval)

    def fill(self, approval: Approval) -> None:
        self.approval, self.slug, self.outcome = approval, approval.id, approval.outcome
        self.document = msgspec.json.encode(approval).decode()


class ApprovalDraft(StoredApproval):
    """An approval as far as a refold has got. Its row is replaced only at the end, so it never seems to go back."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "slug"], name="one_approval_draft")]


class ApprovalRow(StoredApproval):
    """A projection: one approval as its records leave it, with the columns that lists sort and filter by."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    run = models.ForeignKey(Run, models.CASCADE, related_name="approvals", db_index=False)
    seq = models.IntegerField()
    status = models.CharField(max_length=16)
    tool = models.TextField(null=True)
    urgency = models.SmallIntegerField()  # 0 for high risk, 1 for medium, 2 for low.
    group = models.TextField(null=True)
    requested_by = models.TextField()
    requested_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)
    decided_by = models.TextField(null=True)
    due_at = models.DateTimeField(null=True, db_index=True)  # When it next expires or escalates.
    heard_at = models.DateTimeField(null=True)  # When its runtime last waited for it. Not from the log.

    class Meta:
        db_table = "approvals_approval"
        constraints = [models.UniqueConstraint(fields=["run", "slug"], name="one_approval")]
        indexes = [
            models.Index(fields=["project", "id"], name="approval_newest"),
            models.Index(fields=["project", "status", "id"], name="approval_by_status"),
        ]

    def fill(self, approval: Approval) -> None:
        super().fill(approval)
        self.project_id, self.tool, self.group = self.run.project_id, label(approval.request.tool), approval.terms.group
        self.urgency = RISKS.index(approval.terms.risk)
        for name in _COPIED:
            setattr(self, name, getattr(approval, name))

    @property
    def is_awaited(self) -> bool:
        """Whether its runtime asked, polled or held a socket just now. Servers note that every few seconds."""
        return clock.now() - (self.heard_at or self.requested_at) < timedelta(seconds=12)


class PolicyVersion(models.Model):
    """Every policy that a project has had. The highest version is in force."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="policies", db_index=False)
    version = models.IntegerField()
    text = models.TextField()
    by = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "version"], name="one_policy_version")]


class Target(models.Model):
    CHANGES = ("requested", "escalated", "decided")

    class Kind(models.TextChoices):
        APPRISE = "apprise", "Chat, e-mail or push, by Apprise URL"
        WEBHOOK = "webhook", "Signed webhook"

    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    name = models.CharField(max_length=80)
    kind = models.CharField(max_length=16, choices=Kind)
    encrypted = models.TextField()  # Its URL and signing secret, encrypted.
    notify_on = models.JSONField()


class Delivery(models.Model):
    """One message in the outbox. With neither `due_at` nor `sent_at`, it has been given up on."""

    target = models.ForeignKey(Target, models.CASCADE, related_name="deliveries")
    message_id = models.CharField(max_length=40)
    payload = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True)
    due_at = models.DateTimeField(null=True, db_index=True)
    sent_at = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    error = models.TextField(default="")
