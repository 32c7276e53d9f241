from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.db import models


class Tally(models.Model):
    """The runs of one pack, or the calls of one model, whose runs ended in one stretch of time."""

    pk = models.CompositePrimaryKey("tenant", "width", "by", "start", "name")
    tenant = models.SlugField(db_index=False)
    width = models.IntegerField()
    by = models.TextField()
    start = models.DateTimeField()
    name = models.TextField()
    count = models.BigIntegerField()
    failed = models.BigIntegerField()
    seconds = models.FloatField()
    tokens = models.BigIntegerField()
    cost = models.FloatField()
    # How many had no known price, and so are missing from `cost`.
    unpriced = models.BigIntegerField()


class TallyCursor(models.Model):
    """One row. Every run up to `last_seen` has been tallied, but for those that were still unfinished."""

    last_seen = models.UUIDField(default=UUID(int=0))
    unfinished = ArrayField(models.UUIDField(), default=list)
