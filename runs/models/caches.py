from django.db import models

from runs.models.records import Run


class CacheEntry(models.Model):
    """Points at the event that answered a prompt or a call. It holds no words, and its digests are keyed."""

    key = models.BinaryField(primary_key=True)
    # For a tool's result, the tenant and user whose next write ends it.
    reader = models.BinaryField(null=True, db_index=True)
    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_constraint=False)
    seq = models.IntegerField()
    # Of the key and the event's body. The entry is written first, and another worker may put another event there.
    seal = models.BinaryField()
    expires_at = models.DateTimeField(db_index=True)
