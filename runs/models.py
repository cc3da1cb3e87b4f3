"""The tables of runs. `StoredRecord` is the truth, and most others are projections of it: see `runs.store.projections`.

`Trace`, `ImportedFile`, `WaitingLog`, `HiddenRows`, `Tombstone`, `ProjectSettings`, `CustomPrice` and `ReducersVersion`
are not projections, and no rebuild remakes them. `DerivedFold` and `DerivedStep` are a cache that readers fill, and so
are `RunUsage`, `RunCost`, `SavedBill`, `StateIndex` and `ToolTimes`.

Times in projections are microseconds since 1970. The large tables have no foreign key constraints,
which would cost a lookup for each row: only code that holds the run's lock writes to them.
"""

from django.db import models
from django.db.models import F, Q

from accounts.models import Project
from runs.core.events.records import GENESIS
from runs.core.events.types import OPENERS
from runs.core.pricing.cost import Cost
from runs.core.timeline.marks import BLOCK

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


class ImportedFile(models.Model):
    """How a file was read into a run. Each import of it replaces the warnings."""

    pk = models.CompositePrimaryKey("run_id", "name")
    run = models.ForeignKey(Run, models.CASCADE, related_name="imports", db_index=False, db_constraint=False)
    name = models.TextField()  # A digest of the file's name.
    stamp = models.TextField()  # Empty if another reading made the run: see runs.importing.earlier.stamp_of.
    warnings = models.TextField()  # One a line, for the run's page.


class DerivedFold(models.Model):
    """How far a run's derived state has been folded with one set of reducers: see `runs.store.derived_fold`."""

    # With a constraint, PostgreSQL would lock the run to insert a row.
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    key = models.TextField(null=True)  # The reducers' digest and the code's versions. NULL once it is retired.
    retired_at = models.DateTimeField(null=True)
    last_seq = models.IntegerField(default=0)
    latest = models.BigIntegerField(null=True)  # The latest time at which an applied call ended.
    size = models.BigIntegerField(default=0)  # Of the state as JSON, roughly.
    snapshot_credit = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_derived_fold")]


class DerivedStep(models.Model):
    """A record with which a call was applied to the derived state, failed to apply, or was taken back."""

    pk = models.CompositePrimaryKey("fold_id", "seq")
    fold = models.ForeignKey(DerivedFold, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    seq = models.IntegerField()
    call = models.IntegerField()
    placed = models.TextField(null=True)  # JSON: see `runs.core.derived.history.Placed`. NULL if it does not count.
    paths = models.TextField(null=True)  # As in `Entry`.
    summary = models.TextField(null=True)
    failure = models.TextField(null=True)
    line = models.TextField(null=True)  # JSON: its `seq` and `change`, a patch whose operations also hold `before`.
    state = models.BinaryField(null=True)  # Now and then, a snapshot.

    class Meta:
        indexes = [
            models.Index(fields=["fold", "seq"], condition=Q(paths__isnull=False), name="derived_changes"),
            models.Index(fields=["fold", "seq"], condition=Q(failure__isnull=False), name="derived_failures"),
            models.Index(fields=["fold", "seq"], condition=Q(state__isnull=False), name="derived_snapshots"),
        ]


class UsageSums(models.Model):
    """Sums over the model calls that state usage. Costs are times `runs.core.fold.usage.COST_SCALE`."""

    calls = models.IntegerField(default=0)
    input_tokens = models.BigIntegerField(default=0)
    output_tokens = models.BigIntegerField(default=0)
    cache_read_tokens = models.BigIntegerField(default=0)  # These two are parts of the input.
    cache_write_tokens = models.BigIntegerField(default=0)
    reasoning_tokens = models.BigIntegerField(default=0)  # A part of the output.
    logged_cost = models.BigIntegerField(default=0)
    priced_cost = models.BigIntegerField(default=0)  # Ours, for the calls whose cost the log does not give.
    unpriced_calls = models.IntegerField(default=0)
    unpriced_tokens = models.BigIntegerField(default=0)

    class Meta:
        abstract = True

    @property
    def cost(self) -> Cost:
        return Cost(self.logged_cost, self.priced_cost, self.calls, self.unpriced_calls)


class RunUsage(UsageSums):
    """What one agent of a run spent on one model. A fork's copied calls are left out, so a sum counts each once."""

    pk = models.CompositePrimaryKey("run_id", "model", "agent")
    run = models.ForeignKey(Run, models.CASCADE, related_name="usage", db_index=False, db_constraint=False)
    project = models.ForeignKey(Project, models.DO_NOTHING, related_name="+", db_index=False, db_constraint=False)
    model = models.TextField()  # These two are empty if they are not known.
    agent = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["project", "model", "run"], name="usage_by_model")]


class RunCost(UsageSums):
    """How far a run has been priced, and its sums with a fork's copied calls in: see `runs.store.costs`."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+", db_constraint=False)
    key = models.TextField(default="")  # The versions of the prices and of the code.
    last_seq = models.IntegerField(default=0)
    priced_at = models.BigIntegerField(default=0)
    copied_cost = models.BigIntegerField(default=0)
    budget_used = models.BigIntegerField(default=0)  # The cost since its budget was last renewed.


class SavedBill(models.Model):
    """A long run's `Bill` at some seq, so that pricing goes on from there."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+", db_constraint=False)
    key = models.TextField()
    last_seq = models.IntegerField()
    bill = models.BinaryField()


class CustomPrice(models.Model):
    """A model's prices as an admin gave them: see `runs.core.pricing.prices.OwnPrice`."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="prices")
    model = models.CharField(max_length=200)
    since = models.DateField(null=True)
    input = models.DecimalField(max_digits=12, decimal_places=6)
    output = models.DecimalField(max_digits=12, decimal_places=6)
    cache_read = models.DecimalField(max_digits=12, decimal_places=6, null=True)
    cache_write = models.DecimalField(max_digits=12, decimal_places=6, null=True)


class StateIndex(models.Model):
    """What questions about state across runs need to know of one run: see `runs.store.state_index`."""

    pk = models.CompositePrimaryKey("run_id", "part")
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False, db_constraint=False)
    part = models.CharField(max_length=8)  # state or derived.
    key = models.CharField(max_length=16)  # A digest of the code's versions, and for the derived state, the reducers.
    seq = models.IntegerField()  # Up to which it is complete.
    data = models.BinaryField()


class ToolTimes(models.Model):
    """How long a run's tool calls took: see `runs.store.tool_times`."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+", db_constraint=False)
    last_seq = models.IntegerField()  # These two are the run's, when it was read.
    versions = models.TextField()
    version = models.IntegerField()
    times = models.BinaryField()


class ReducersVersion(models.Model):
    """A project's reducers as they were saved. The highest version is in force."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="reducers", db_index=False)
    version = models.IntegerField()
    text = models.TextField()
    by = models.TextField()
    saved_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "version"], name="one_reducers_version")]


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


class ProjectSettings(models.Model):
    project = models.OneToOneField(Project, models.PROTECT, primary_key=True, related_name="+")
    mask_paths = models.JSONField(default=list)
    mask_patterns = models.JSONField(default=list)
    mapping = models.TextField(default="")  # TOML, for logs in no known format.
    retention_days = models.PositiveIntegerField(null=True)  # NULL keeps every run.
    archive = models.BooleanField(default=False)
