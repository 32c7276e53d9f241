from django.db import models
from django.db.models import Q

from hypha_infra.outbox import Outgoing
from memory.models import ManagedMemory, Scope


class Mirror(Outgoing):
    """A source may hold a copy of this record. While the row is due, the copy has yet to be made or removed."""

    source = models.TextField()
    memory = models.ForeignKey(ManagedMemory, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+")
    scope = models.ForeignKey(Scope, models.DO_NOTHING, db_constraint=False, db_index=False, related_name="+")
    # Null until the source has confirmed the copy.
    external_id = models.TextField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["memory", "source"], name="one_mirror_each")]
        indexes = [
            models.Index(fields=["source", "external_id"], name="mirror_by_external_id"),
            models.Index(fields=["scope", "source"], name="mirror_in_scope"),
            models.Index(fields=["source", "due_at"], condition=Q(due_at__isnull=False), name="mirror_due"),
        ]
