from django.contrib.auth.models import AbstractUser
from django.db import models
from django.utils import timezone

from accounts import clock


class Role(models.TextChoices):
    """Each role may do all that the ones before it may."""

    VIEWER = "viewer"
    APPROVER = "approver"
    ADMIN = "admin"


class User(AbstractUser):
    """A user is never deleted or renamed, only disabled, so that a name in the log always means one person."""

    home = models.ForeignKey("Project", models.PROTECT, null=True, related_name="+")  # Where the account was made.


class Project(models.Model):
    name = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="memberships")
    user = models.ForeignKey(User, models.PROTECT, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)
    groups = models.JSONField(default=list)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "user"], name="one_membership")]


class Key(models.Model):
    """An API key: personal if it has a user, else a runtime's. A revoked key keeps its name."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="keys")
    name = models.CharField(max_length=64)
    user = models.ForeignKey(User, models.PROTECT, null=True, related_name="keys")
    hash = models.CharField(max_length=64, unique=True)
    hint = models.CharField(max_length=8)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "name"], name="one_key_name")]

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= clock.now() else "active"


class Ticket(models.Model):
    """A one-time link."""

    class Purpose(models.TextChoices):
        FIRST_ADMIN = "first_admin"
        SET_PASSWORD = "set_password"
        SIGN_IN = "sign_in"

    hash = models.CharField(max_length=64, unique=True)
    purpose = models.CharField(max_length=16, choices=Purpose)
    user = models.ForeignKey(User, models.CASCADE, null=True)
    issuer = models.ForeignKey(User, models.CASCADE, null=True, related_name="+")  # None from the command line.
    expires_at = models.DateTimeField()


class CacheEntry(models.Model):
    """The table of Django's database cache, where all servers count attempts to sign in."""

    cache_key = models.CharField(max_length=255, primary_key=True)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)


class SecretCheck(models.Model):
    """A single row with a hash of the secret that this database's servers use."""

    fingerprint = models.CharField(max_length=64)


class SentForm(models.Model):
    """A form that has been sent, so that a repeat of it does no work."""

    id = models.CharField(max_length=64, primary_key=True)  # A keyed hash of its token, URL and content.
    sent_at = models.DateTimeField(default=timezone.now, db_index=True)
    is_answered = models.BooleanField(default=False)
    outcome = models.TextField(null=True)  # The response, encrypted. It is erased after some minutes.


class ServerAddress(models.Model):
    """A single row with the URL of the server that started last, for the links that commands print."""

    url = models.TextField()
