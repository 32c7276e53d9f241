import django.db.models.deletion
import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("memory", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Mirror",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("attempts", models.IntegerField(db_default=0)),
                ("due_at", models.DateTimeField(db_default=django.db.models.functions.datetime.Now(), null=True)),
                ("lease", models.UUIDField(null=True)),
                ("error", models.TextField(null=True)),
                ("source", models.TextField()),
                ("external_id", models.TextField(null=True)),
                (
                    "memory",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="memory.managedmemory",
                    ),
                ),
                (
                    "scope",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="memory.scope",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["source", "external_id"], name="mirror_by_external_id"),
                    models.Index(fields=["scope", "source"], name="mirror_in_scope"),
                    models.Index(
                        condition=models.Q(("due_at__isnull", False)), fields=["source", "due_at"], name="mirror_due"
                    ),
                ],
                "constraints": [models.UniqueConstraint(fields=("memory", "source"), name="one_mirror_each")],
            },
        ),
    ]
