"""The rows that the fold derives from records: see `runs.store.projections`."""

from django.db import models
from django.db.models import F, Q

from accounts.models import Project
from runs.core.events.types import OPENERS
from runs.core.timeline.marks import BLOCK
from runs.models.log import Run


class Entry(models.Model):
    """What the timeline, the audit page and the view need to know of a record without reading it."""

    pk = models.CompositePrimaryKey("run_id", "seq")
    run = models.ForeignKey(Run, models.CASCADE, related_name="entries", db_index=False, db_constraint=False)
    seq = models.IntegerField()
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    recorded = models.BigIntegerField()
    sort_time = models.BigIntegerField()  # The timeline's order: a span's own time, else a time that never goes back.
    type = models.TextField()
    by = models.TextField()
    actor = models.TextField(null=True)
    step = models.TextField(null=True)
    name = models.TextField(null=True)  # Of the tool, model or step; a message's role.
    title = models.TextField()
    ref = models.TextField(null=True)  # What children give as their `parent`: its span id, else correlation id.
    parent = models.TextField(null=True)
    approval = models.TextField(null=True)
    attempt = models.IntegerField(null=True)
    tokens = models.BigIntegerField(null=True)
    cost = models.BigIntegerField(null=True)

    # Set when the record changed the state: each pointer written, between newlines.
    paths = models.TextField(null=True)
    summary = models.TextField(null=True)  # What changed, or without `paths`, why its change did not apply.

    # A call, model request or step and its result point at each other. Both carry outcome and duration.
    begin_seq = models.IntegerField(null=True)
    end_seq = models.IntegerField(null=True)
    outcome = models.TextField(null=True)  # pending, ok, failed, rejected, skipped, delegated or unknown.
    duration = models.BigIntegerField(null=True)
    duplicate_of = models.IntegerField(null=True)  # The record that has the row for the same thing.
    is_span = models.BooleanField(null=True)

    # The indexes in the view that the record wrote, and the view's totals after it.
    message = models.IntegerField(null=True)
    call = models.IntegerField(null=True)
    # What the fold knows of its call and the record does not say. For a rewind, the seq that it goes back to.
    call_note = models.TextField(null=True)
    status = models.TextField()
    messages = models.IntegerField()
    calls = models.IntegerField()
    input_tokens = models.BigIntegerField()
    output_tokens = models.BigIntegerField()

    class Meta:
        indexes = [
            models.Index(fields=["run", "sort_time", "seq"], name="entry_timeline"),
            models.Index(fields=["run", "seq"], condition=Q(paths__isnull=False), name="entry_changes"),
            models.Index(fields=["project", "recorded", "run", "seq"], name="entry_audit"),
            models.Index(
                fields=["project", "recorded", "run", "seq"],
                condition=Q(approval__isnull=False),
                name="entry_approvals",
            ),
            # These two hold few rows. A query uses one only if it repeats its condition term for term.
            models.Index(
                fields=["run", "sort_time", "seq"],
                condition=Q(outcome="failed") | Q(outcome="rejected") | Q(paths__isnull=True, summary__isnull=False),
                name="entry_errors",
            ),
            models.Index(
                fields=["run", "seq"],
                condition=(Q(end_seq__isnull=True) | Q(end_seq__gt=F("seq") + BLOCK))
                & Q(duplicate_of__isnull=True, type__in=sorted(OPENERS)),
                name="entry_long_operations",
            ),
        ]


class MarkedRange(models.Model):
    """The first and last seq and sort time at which a block's entries have a mark: see `runs.core.timeline.marks`."""

    pk = models.CompositePrimaryKey("run_id", "mark", "block")
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    mark = models.TextField()
    block = models.IntegerField()
    first_seq = models.IntegerField()
    last_seq = models.IntegerField()
    first_time = models.BigIntegerField()
    last_time = models.BigIntegerField()


class MissingSpan(models.Model):
    """A span that others name as their parent, and that has not arrived."""

    pk = models.CompositePrimaryKey("run_id", "span")
    run = models.ForeignKey(Run, models.CASCADE, related_name="missing_spans", db_index=False, db_constraint=False)
    span = models.TextField()


class Snapshot(models.Model):
    """The state after a seq, as compressed JSON. NULL where the record there is a snapshot itself."""

    pk = models.CompositePrimaryKey("run_id", "seq")
    run = models.ForeignKey(Run, models.CASCADE, related_name="snapshots", db_index=False, db_constraint=False)
    seq = models.IntegerField()
    state = models.BinaryField(null=True)


class SavedFoldState(models.Model):
    """A `FoldState` at some seq. It is only a cache: one that is missing or of another version is made again."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    version = models.IntegerField()
    hash = models.CharField(max_length=64)
    memory = models.BinaryField()

    class Meta:
        db_table = "runs_savedmemory"


class Refold(models.Model):
    """The progress of a run that is being brought up to date: see `runs.store.refold`."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True)
    columns = models.JSONField(default=dict)  # The run's columns as far as the refold has got, `last_seq` among them.
    is_damaged = models.BooleanField(default=False)  # Its chain is broken, so it stays out of date.


class Finding(models.Model):
    pk = models.CompositePrimaryKey("run_id", "seq", "kind")
    run = models.ForeignKey(Run, models.CASCADE, related_name="findings", db_index=False, db_constraint=False)
    seq = models.IntegerField()
    kind = models.CharField(max_length=32)
    detail = models.TextField()
    related = models.JSONField()  # The other seqs that `detail` mentions.

    class Meta:
        indexes = [models.Index(fields=["kind", "run"], name="finding_runs")]


class Failure(models.Model):
    """A failed call, model request, step or run, or an `error` event: see `runs.core.failures`."""

    pk = models.CompositePrimaryKey("run_id", "seq")
    run = models.ForeignKey(Run, models.CASCADE, related_name="failures", db_index=False, db_constraint=False)
    seq = models.IntegerField()
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    kind = models.CharField(max_length=8)  # tool, model, step, error or run.
    name = models.TextField()
    line = models.TextField()  # The one of its error that tells most.
    pattern = models.TextField()  # That, with the values taken out.
    group = models.CharField(max_length=16)
    time = models.BigIntegerField()
    live_at = models.BigIntegerField(null=True)  # When it was recorded. NULL for a copy, or in an old log.
    cause = models.IntegerField(null=True)  # The failure that this one only passes on.
    is_withdrawn = models.BooleanField()  # A better source has corrected it, or told it again.
    is_inherited = models.BooleanField()  # A fork's copy.
    is_fatal = models.BooleanField()  # If the run has failed, it was of this.

    # What a later failure is compared with.
    began = models.BigIntegerField()
    begin_seq = models.IntegerField(null=True)
    is_span = models.BooleanField()
    ref = models.TextField(null=True)
    parent = models.TextField(null=True)
    words = models.TextField()  # Of its error.
    gist = models.TextField()  # Those that an error which wraps it would quote.
    successes = models.IntegerField()  # How much has gone well since.

    class Meta:
        indexes = [
            models.Index(fields=["live_at"], condition=Q(live_at__isnull=False), name="failure_live"),
            models.Index(fields=["project", "group", "run"], name="failure_runs"),
            models.Index(fields=["run"], condition=Q(is_fatal=True), name="failure_fatal"),
        ]


class Facet(models.Model):
    """A value to find runs by. `kind` is one of `runs.core.facets`, asked, or link (a run that shares a trace)."""

    pk = models.CompositePrimaryKey("run_id", "kind", "value")
    run = models.ForeignKey(Run, models.CASCADE, related_name="facets", db_index=False, db_constraint=False)
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    kind = models.TextField()
    value = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["project", "kind", "value", "run"], name="facet_runs")]


class SearchBlock(models.Model):
    """The distinct words of a few records in a row. A migration adds each database's own full-text index."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_constraint=False)
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    first_seq = models.IntegerField()
    last_seq = models.IntegerField()
    words = models.TextField()
