"""Runs and their records, and what else no rebuild can remake. Most of a run's own columns are a projection."""

from django.db import models
from django.db.models import Q

from accounts.models import Project
from runs.core.events.records import GENESIS

# The id of a project's own log. No runtime can use it, since a run id starts with a letter or a digit.
PROJECT_LOG = "~project"


class Run(models.Model):
    project = models.ForeignKey(Project, models.PROTECT, related_name="runs", db_index=False)
    slug = models.CharField(max_length=200)  # The run id.
    last_seq = models.IntegerField(default=0)
    head = models.CharField(max_length=64, default=GENESIS)
    versions = models.TextField(default="")  # Of its projections: see runs.store.projections.registry.

    name = models.TextField(default="")
    status = models.CharField(max_length=16, default="running")
    control = models.CharField(max_length=16, default="continue")
    state_seq = models.IntegerField(default=0)
    parent = models.CharField(max_length=200, null=True)
    forked_from = models.CharField(max_length=200, null=True)
    is_fork = models.BooleanField(null=True)  # True or null. An imported fork may have no `forked_from`.
    via = models.CharField(max_length=64, null=True)
    created = models.BigIntegerField(default=0)  # These two are by the server's clock.
    updated = models.BigIntegerField(default=0)
    first_time = models.BigIntegerField(default=0)  # These two are by the runtime's.
    last_time = models.BigIntegerField(default=0)
    calls = models.IntegerField(default=0)
    errors = models.IntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cost = models.BigIntegerField(default=0)  # Times `runs.core.fold.usage.COST_SCALE`.
    has_uncounted = models.BooleanField(null=True)  # True or null: a reply's usage could not be read.
    budget = models.TextField(default="{}")  # JSON: the run's own `limits`, those `ignored`, and what it has `used`.
    minimap = models.TextField(default="")  # For the scrubber: see runs.core.timeline.minimap.
    snapshot_credit = models.BigIntegerField(default=0)  # Bytes of changes until the next snapshot.

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "slug"], name="one_run")]
        indexes = [
            models.Index(fields=["project", "id"], name="run_newest"),
            models.Index(fields=["project", "status", "id"], name="run_by_status"),
            models.Index(fields=["updated"], name="run_updated"),
            models.Index(fields=["project", "parent"], condition=Q(parent__isnull=False), name="run_children"),
            models.Index(fields=["project", "forked_from"], condition=Q(forked_from__isnull=False), name="run_forks"),
            models.Index(fields=["project", "first_time", "id"], name="run_by_start"),
            models.Index(fields=["versions"], name="run_by_versions"),
        ]

    def __str__(self) -> str:
        return self.name or self.slug


RUN_COLUMNS = tuple(field.attname for field in Run._meta.concrete_fields)
CHANGING_RUN_COLUMNS = tuple(column for column in RUN_COLUMNS if column not in ("id", "project_id", "slug", "versions"))


class StoredRecord(models.Model):
    """One record. A trigger refuses every update. The line is text: `jsonb` would reorder its keys and refuse NUL."""

    pk = models.CompositePrimaryKey("run_id", "seq")
    run = models.ForeignKey(Run, models.CASCADE, related_name="records", db_index=False, db_constraint=False)
    seq = models.IntegerField()
    key = models.TextField(null=True)  # The id that it was sent with: see runs.core.events.records.key_of.
    line = models.TextField()

    class Meta:
        db_table = "runs_record"
        constraints = [models.UniqueConstraint(fields=["run", "key"], condition=Q(key__isnull=False), name="one_id")]


class ImportedFile(models.Model):
    """How a file was read into a run. Each import of it replaces the warnings."""

    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.CASCADE, related_name="imports", db_index=False, db_constraint=False)
    name = models.TextField()  # A digest of the file's name.
    stamp = models.TextField()  # Empty if another reading made the run: see runs.importing.earlier.stamp_of.
    warnings = models.TextField()  # One a line, for the run's page.


class Trace(models.Model):
    """The run that a trace's spans go to, fixed by the first request that held one. It is removed with the run.

    A span that went to another run than its trace has a row too, under the id of its event.
    """

    pk = models.CompositePrimaryKey("project_id", "trace")
    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    trace = models.TextField()
    run = models.CharField(max_length=200)

    class Meta:
        indexes = [models.Index(fields=["project", "run"], name="trace_by_run")]


class WaitingLog(models.Model):
    """A span's log records, kept for minutes. Only the span says which run they go to, and it may come later."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    trace = models.CharField(max_length=80)
    span = models.CharField(max_length=80)
    by = models.TextField()
    received = models.DateTimeField(db_index=True)
    encrypted = models.BinaryField()  # They are not masked yet.

    class Meta:
        indexes = [models.Index(fields=["project", "trace"], name="log_by_trace")]


class HiddenRows(models.Model):
    """Rows of the large tables that are being written or deleted, and do not count: see `runs.store.hidden`."""

    run_id = models.BigIntegerField(primary_key=True)  # A new or a removed run has no row of its own.
    project = models.ForeignKey(Project, models.PROTECT, related_name="+", db_index=False)
    slug = models.CharField(max_length=200, null=True)  # The run that takes no other write meanwhile.
    after = models.IntegerField()  # The last seq that is not hidden.


class Tombstone(models.Model):
    """What is left of a run that retention removed. Its id can never be written to again."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="tombstones", db_index=False)
    slug = models.CharField(max_length=200)
    last_seq = models.IntegerField()
    head = models.CharField(max_length=64)
    removed_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "slug"], name="one_tombstone")]
