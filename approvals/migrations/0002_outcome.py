from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="approvalrow",
            name="outcome",
            field=models.CharField(max_length=16, null=True),
        ),
    ]
