"""The tables of approvals, grants, limits, stand-ins, policies and notifications."""

from datetime import timedelta
from functools import cached_property

import msgspec
from django.db import models

from accounts import clock
from accounts.models import Project, User
from approvals.core import grants, routing
from approvals.core.model import Approval
from approvals.core.terms import RISKS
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
    is_in_slack = models.BooleanField(default=False)  # Not from the log either. It spares other requests a query.
    is_question = models.BooleanField(default=False)
    signature = models.TextField(default="")  # Equal for requests that one grant would cover.
    rule = models.TextField(null=True)  # The one that it was asked under, whatever an edit made of it.
    is_edited = models.BooleanField(default=False)
    escalated_to = models.TextField(null=True)

    class Meta:
        db_table = "approvals_approval"
        constraints = [models.UniqueConstraint(fields=["run", "slug"], name="one_approval")]
        indexes = [
            models.Index(fields=["project", "id"], name="approval_newest"),
            models.Index(fields=["project", "status", "id"], name="approval_by_status"),
            models.Index(fields=["signature"], name="approval_by_signature"),
        ]

    def fill(self, approval: Approval) -> None:
        super().fill(approval)
        self.project_id, self.tool, self.group = self.run.project_id, label(approval.request.tool), approval.terms.group
        self.urgency, self.is_edited = RISKS.index(approval.terms.risk), approval.edited
        self.rule = (approval.first_terms or approval.terms).rule
        self.signature, self.escalated_to = grants.signature_of(approval), approval.escalated_to
        self.is_question = approval.request.is_question
        for name in _COPIED:
            setattr(self, name, getattr(approval, name))

    @property
    def is_awaited(self) -> bool:
        """Whether its runtime asked, polled or held a socket just now. Servers note that every few seconds."""
        return clock.now() - (self.heard_at or self.requested_at) < timedelta(seconds=12)


class GrantRow(models.Model):
    """A grant and how often it has been used. Its giving and each use are in runs' logs, its end in the project's."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="grants")
    slug = models.CharField(max_length=32, unique=True)  # The grant's id.
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")  # Where it was given.
    approval = models.CharField(max_length=200)  # The id of the request that it was given with.
    signature = models.TextField(db_index=True)
    scope = models.CharField(max_length=8)
    given_by = models.TextField()
    given_at = models.DateTimeField()
    expires_at = models.DateTimeField()
    times = models.IntegerField(null=True)
    used = models.IntegerField(default=0)
    revoked_at = models.DateTimeField(null=True)
    revoked_by = models.TextField(null=True)

    @property
    def grant(self) -> grants.Grant:
        given = (self.given_by, self.given_at, self.expires_at, self.times, self.used, self.revoked_at is not None)
        return grants.Grant(self.slug, self.signature, self.scope, self.run.slug, *given)


class Reservation(models.Model):
    """What one approval adds to one running total. It outlasts its run, so that retention lowers no total."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    meter = models.CharField(max_length=16)  # See `Limit.meter`.
    run = models.CharField(max_length=200)
    approval = models.CharField(max_length=200)
    requested_by = models.TextField()
    amount = models.BigIntegerField()  # Times `approvals.core.limits.SCALE`.
    is_taken = models.BooleanField()  # It was claimed, or has run.
    moment = models.DateTimeField()  # When it was taken. Until then, when it can no longer be claimed.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "run", "approval", "meter"], name="one_reservation")]
        indexes = [models.Index(fields=["project", "meter", "moment"], name="reservation_by_time")]


class StandIn(models.Model):
    """Between two times, one approver may decide where another could."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="stand_ins")
    absent = models.ForeignKey(User, models.PROTECT, related_name="+")
    user = models.ForeignKey(User, models.PROTECT, related_name="+")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()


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
    TOPICS = (*CHANGES, "failures")  # What `notify_on` may hold.

    class Kind(models.TextChoices):
        APPRISE = "apprise", "Chat, e-mail or push, by Apprise URL"
        WEBHOOK = "webhook", "Signed webhook"
        SLACK = "slack", "Slack app"
        CALLBACK = "callback", "Callbacks"  # For the runtime key with its name.

    project = models.ForeignKey(Project, models.PROTECT, related_name="+")
    name = models.CharField(max_length=80)
    kind = models.CharField(max_length=16, choices=Kind)
    encrypted = models.TextField()  # Its URL and signing secret, encrypted.
    notify_on = models.JSONField()
    groups = models.JSONField(default=list)  # These three are a `routing.Route`.
    rules = models.JSONField(default=list)
    risks = models.JSONField(default=list)
    prefix = models.TextField(default="")  # What a callback's URL must be under.

    @property
    def route(self) -> routing.Route:
        return routing.Route(self.groups, self.rules, self.risks)

    def wants(self, approval: Approval, change: str) -> bool:
        return self.kind != self.Kind.CALLBACK and routing.is_wanted(self.route, self.notify_on, approval, change)


class Callback(models.Model):
    """Where to wake the agent when a request closes. The URL may hold a token, so it is encrypted and not logged."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    approval = models.CharField(max_length=200)
    target = models.ForeignKey(Target, models.CASCADE, related_name="+")
    encrypted = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "approval"], name="one_callback")]


class KnownFailure(models.Model):
    """A failure group that is no longer new, and the failure with which it was noticed. It is removed with that run."""

    pk = models.CompositePrimaryKey("project_id", "group")
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    group = models.CharField(max_length=16)
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_constraint=False)
    seq = models.IntegerField()
    told_at = models.DateTimeField(null=True, db_index=True)


class Delivery(models.Model):
    """One message in the outbox. With neither `due_at` nor `sent_at`, it has been given up on."""

    target = models.ForeignKey(Target, models.CASCADE, related_name="deliveries")
    message_id = models.CharField(max_length=40)
    payload = models.TextField()
    encrypted = models.TextField(default="")  # A callback's URL, in place of the target's.
    created_at = models.DateTimeField(auto_now_add=True)
    due_at = models.DateTimeField(null=True, db_index=True)
    sent_at = models.DateTimeField(null=True)
    attempts = models.IntegerField(default=0)
    error = models.TextField(default="")
