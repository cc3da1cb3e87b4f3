from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("runs", "0002_triggers_and_search"),
    ]

    operations = [
        migrations.AddField(
            model_name="entry",
            name="retells",
            field=models.IntegerField(null=True),
        ),
    ]
