from django.db import models
from django.db.models.functions import Now

from hypha_infra.ids import new_id


class Erasure(models.Model):
    """A request to erase a user, and then its receipt."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    tenant = models.SlugField()
    # Null once it is completed: the receipt does not say whose it is.
    user_id = models.TextField(null=True)
    requested_by = models.TextField()
    requested_at = models.DateTimeField(db_default=Now())
    completed_at = models.DateTimeField(null=True)
    # When the sweeper takes it that no worker is at it. Each step moves this on.
    due_at = models.DateTimeField(null=True, db_index=True)
    erased = models.JSONField(default=dict)
    kept = models.JSONField(default=dict)
    # The kind of fault that cut the last attempt short.
    error = models.TextField(null=True)
