import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_sent_forms_and_server_address"),
        ("approvals", "0003_approval_drafts"),
        ("runs", "0009_derived_state"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="GrantRow",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("slug", models.CharField(max_length=32, unique=True)),
                ("approval", models.CharField(max_length=200)),
                ("signature", models.TextField(db_index=True)),
                ("scope", models.CharField(max_length=8)),
                ("given_by", models.TextField()),
                ("given_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField()),
                ("times", models.IntegerField(null=True)),
                ("used", models.IntegerField(default=0)),
                ("revoked_at", models.DateTimeField(null=True)),
                ("revoked_by", models.TextField(null=True)),
            ],
        ),
        migrations.CreateModel(
            name="Reservation",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("meter", models.CharField(max_length=16)),
                ("run", models.CharField(max_length=200)),
                ("approval", models.CharField(max_length=200)),
                ("requested_by", models.TextField()),
                ("amount", models.BigIntegerField()),
                ("is_taken", models.BooleanField()),
                ("moment", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="StandIn",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("starts_at", models.DateTimeField()),
                ("ends_at", models.DateTimeField()),
            ],
        ),
        migrations.AddField(
            model_name="approvalrow",
            name="escalated_to",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="approvalrow",
            name="rule",
            field=models.TextField(null=True),
        ),
        migrations.AddField(
            model_name="approvalrow",
            name="signature",
            field=models.TextField(default=""),
        ),
        migrations.AddIndex(
            model_name="approvalrow",
            index=models.Index(fields=["signature"], name="approval_by_signature"),
        ),
        migrations.AddField(
            model_name="grantrow",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="grants", to="accounts.project"
            ),
        ),
        migrations.AddField(
            model_name="grantrow",
            name="run",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, related_name="+", to="runs.run"),
        ),
        migrations.AddField(
            model_name="reservation",
            name="project",
            field=models.ForeignKey(
                db_index=False, on_delete=django.db.models.deletion.PROTECT, related_name="+", to="accounts.project"
            ),
        ),
        migrations.AddField(
            model_name="standin",
            name="absent",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddField(
            model_name="standin",
            name="project",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="stand_ins", to="accounts.project"
            ),
        ),
        migrations.AddField(
            model_name="standin",
            name="user",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
            ),
        ),
        migrations.AddIndex(
            model_name="reservation",
            index=models.Index(fields=["project", "meter", "moment"], name="reservation_by_time"),
        ),
        migrations.AddConstraint(
            model_name="reservation",
            constraint=models.UniqueConstraint(fields=("project", "run", "approval", "meter"), name="one_reservation"),
        ),
    ]
