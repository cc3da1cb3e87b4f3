"""What an admin has set for a project."""

from django.db import models

from accounts.models import Project


class ProjectSettings(models.Model):
    project = models.OneToOneField(Project, models.PROTECT, primary_key=True, related_name="+")
    mask_paths = models.JSONField(default=list)
    mask_patterns = models.JSONField(default=list)
    mapping = models.TextField(default="")  # TOML, for logs in no known format.
    retention_days = models.PositiveIntegerField(null=True)  # NULL keeps every run.
    archive = models.BooleanField(default=False)


class CustomPrice(models.Model):
    """A model's prices as an admin gave them: see `runs.core.pricing.prices.OwnPrice`."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="prices")
    model = models.CharField(max_length=200)
    since = models.DateField(null=True)
    input = models.DecimalField(max_digits=12, decimal_places=6)
    output = models.DecimalField(max_digits=12, decimal_places=6)
    cache_read = models.DecimalField(max_digits=12, decimal_places=6, null=True)
    cache_write = models.DecimalField(max_digits=12, decimal_places=6, null=True)


class ReducersVersion(models.Model):
    """A project's reducers as they were saved. The highest version is in force."""

    project = models.ForeignKey(Project, models.PROTECT, related_name="reducers", db_index=False)
    version = models.IntegerField()
    text = models.TextField()
    by = models.TextField()
    saved_at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["project", "version"], name="one_reducers_version")]
