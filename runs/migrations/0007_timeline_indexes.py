import django.db.models.deletion
import django.db.models.expressions
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0006_hidden_rows"),
    ]

    operations = [
        migrations.CreateModel(
            name="MarkedRange",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "run_id", "mark", "block", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="runs.run",
                    ),
                ),
                ("mark", models.TextField()),
                ("block", models.IntegerField()),
                ("first_seq", models.IntegerField()),
                ("last_seq", models.IntegerField()),
                ("first_time", models.BigIntegerField()),
                ("last_time", models.BigIntegerField()),
            ],
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(
                    ("outcome", "failed"),
                    ("outcome", "rejected"),
                    models.Q(("paths__isnull", True), ("summary__isnull", False)),
                    _connector="OR",
                ),
                fields=["run", "sort_time", "seq"],
                name="entry_errors",
            ),
        ),
        migrations.AddIndex(
            model_name="entry",
            index=models.Index(
                condition=models.Q(
                    models.Q(
                        ("end_seq__isnull", True),
                        (
                            "end_seq__gt",
                            django.db.models.expressions.CombinedExpression(models.F("seq"), "+", models.Value(256)),
                        ),
                        _connector="OR",
                    ),
                    ("duplicate_of__isnull", True),
                    ("type__in", ["model.requested", "step.started", "tool.called"]),
                ),
                fields=["run", "seq"],
                name="entry_long_operations",
            ),
        ),
    ]
