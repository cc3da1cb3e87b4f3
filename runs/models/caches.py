"""What readers and background jobs work out after an append. Any of it can be discarded and made again."""

from django.db import models
from django.db.models import Q

from accounts.models import Project
from runs.core.pricing.cost import Cost
from runs.models.log import Run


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
