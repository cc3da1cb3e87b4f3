import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProjectSettings",
            fields=[
                (
                    "project",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="accounts.project",
                    ),
                ),
                ("mask_paths", models.JSONField(default=list)),
                ("mask_patterns", models.JSONField(default=list)),
                ("mapping", models.TextField(default="")),
                ("retention_days", models.PositiveIntegerField(null=True)),
                ("archive", models.BooleanField(default=False)),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.CharField(max_length=200)),
                ("last_seq", models.IntegerField(default=0)),
                (
                    "head",
                    models.CharField(
                        default="0000000000000000000000000000000000000000000000000000000000000000", max_length=64
                    ),
                ),
                ("name", models.TextField(default="")),
                ("status", models.CharField(default="running", max_length=16)),
                ("control", models.CharField(default="continue", max_length=16)),
                ("state_seq", models.IntegerField(default=0)),
                ("parent", models.CharField(max_length=200, null=True)),
                ("forked_from", models.CharField(max_length=200, null=True)),
                ("via", models.CharField(max_length=64, null=True)),
                ("created", models.BigIntegerField(default=0)),
                ("updated", models.BigIntegerField(default=0)),
                ("first_time", models.BigIntegerField(default=0)),
                ("last_time", models.BigIntegerField(default=0)),
                ("calls", models.IntegerField(default=0)),
                ("errors", models.IntegerField(default=0)),
                ("input_tokens", models.BigIntegerField(default=0)),
                ("output_tokens", models.BigIntegerField(default=0)),
                ("cost", models.BigIntegerField(default=0)),
                ("budget", models.TextField(default="{}")),
                ("marks", models.TextField(default="")),
                ("snapshot_credit", models.BigIntegerField(default=0)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SavedMemory",
            fields=[
                (
                    "run",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="+",
                        serialize=False,
                        to="runs.run",
                    ),
                ),
                ("version", models.IntegerField()),
                ("hash", models.CharField(max_length=64)),
                ("memory", models.BinaryField()),
            ],
        ),
        migrations.CreateModel(
            name="Finding",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "seq", "kind", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("kind", models.CharField(max_length=32)),
                ("detail", models.TextField()),
                ("related", models.JSONField()),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="findings",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Facet",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "kind", "value", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("kind", models.CharField(max_length=8)),
                ("value", models.TextField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="facets",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Entry",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("recorded", models.BigIntegerField()),
                ("place", models.BigIntegerField()),
                ("type", models.TextField()),
                ("by", models.TextField()),
                ("actor", models.TextField(null=True)),
                ("step", models.TextField(null=True)),
                ("name", models.TextField(null=True)),
                ("title", models.TextField()),
                ("ref", models.TextField(null=True)),
                ("parent", models.TextField(null=True)),
                ("approval", models.TextField(null=True)),
                ("attempt", models.IntegerField(null=True)),
                ("tokens", models.BigIntegerField(null=True)),
                ("cost", models.BigIntegerField(null=True)),
                ("paths", models.TextField(null=True)),
                ("summary", models.TextField(null=True)),
                ("begin_seq", models.IntegerField(null=True)),
                ("end_seq", models.IntegerField(null=True)),
                ("outcome", models.TextField(null=True)),
                ("duration", models.BigIntegerField(null=True)),
                ("retells", models.IntegerField(null=True)),
                ("message", models.IntegerField(null=True)),
                ("call", models.IntegerField(null=True)),
                ("status", models.TextField()),
                ("messages", models.IntegerField()),
                ("calls", models.IntegerField()),
                ("input_tokens", models.BigIntegerField()),
                ("output_tokens", models.BigIntegerField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="entries",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="SearchBlock",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("first_seq", models.IntegerField()),
                ("last_seq", models.IntegerField()),
                ("words", models.TextField()),
                (
                    "project",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Snapshot",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("state", models.BinaryField(null=True)),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="snapshots",
                        to="runs.run",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StoredRecord",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "seq", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("seq", models.IntegerField()),
                ("key", models.TextField(null=True)),
                ("line", models.TextField()),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="records",
                        to="runs.run",
                    ),
                ),
            ],
            options={
                "db_table": "runs_record",
            },
        ),
        migrations.CreateModel(
            name="Tombstone",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.CharField(max_length=200)),
                ("last_seq", models.IntegerField()),
                ("head", models.CharField(max_length=64)),
                ("removed_at", models.DateTimeField()),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tombstones",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Trace",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "project_id", "trace", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("trace", models.CharField(max_length=64)),
                ("run", models.CharField(max_length=200)),
                (
                    "project",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="accounts.project",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "id"], name="run_newest"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "status", "id"], name="run_by_status"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["updated"], name="run_updated"),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("parent__isnull", False)), fields=["project", "parent"], name="run_children"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(
                condition=models.Q(("forked_from__isnull", False)), fields=["project", "forked_from"], name="run_forks"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["project", "first_time", "id"], name="run_by_start"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("project", "slug"), name="one_run"),
        ),
        migrations.AddIndex(
            model_name="finding",
            index=models.Index(fields=["kind", "run"], name="finding_runs"),
        ),
        migrations.AddIndex(
            model_name="facet",
            index=models.Index(fields=["project", "kind", "value", "run"], name="facet_runs"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["run", "place", "seq"], name="entry_timeline"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("paths__isnull", False)), fields=["run", "seq"], name="entry_changes"
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(fields=["project", "recorded", "run", "seq"], name="entry_audit"),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(("approval__isnull", False)),
                fields=["project", "recorded", "run", "seq"],
                name="entry_approvals",
            ),
        ),
        migrations.AddConstraint(
            model_name="storedrecord",
            constraint=models.UniqueConstraint(
                condition=models.Q(("key__isnull", False)), fields=("run", "key"), name="one_id"
            ),
        ),
        migrations.AddConstraint(
            model_name="tombstone",
            constraint=models.UniqueConstraint(fields=("project", "slug"), name="one_tombstone"),
        ),
    ]
