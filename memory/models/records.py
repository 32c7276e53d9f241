"""Records and their satellites. Only a `Ledger` changes a record, under the lock of its scope."""

from typing import Any
from uuid import UUID

import pgtrigger
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Q
from django.db.models.functions import Now
from pgvector.django import HalfVectorField

from access.problems import conflict
from hypha_core import chain, jsontext
from hypha_infra.ids import new_id
from memory.rules.timeline import Fact
from memory.rules.vocabulary import MOVES, RelationType, Status

# For the tables that are written a row per term or per record: a checked key would cost a query for each row.
UNCHECKED: dict[str, Any] = {"db_constraint": False, "db_index": False, "related_name": "+"}
IS_DERIVED = Q(relations__contains=[{"type": RelationType.DERIVED_FROM.value}])
IS_REVIVED = Q(status=Status.DORMANT.value, decay_score=0)


class Scope(models.Model):
    """A bucket of records. Its row is the lock for writing there, and the head of its audit chain."""

    hash = models.TextField(unique=True, db_collation="C")
    # Under their wire names. `tenant` and `user_id` repeat two of them; the shared scope has neither.
    fields = models.JSONField()
    tenant = models.TextField(null=True)
    user_id = models.TextField(null=True)
    visibility = models.TextField()
    seq = models.IntegerField(db_default=0)
    head = models.BinaryField(db_default=chain.GENESIS)
    # What ranking needs to know of the whole scope.
    record_count = models.BigIntegerField(db_default=0)
    term_count = models.BigIntegerField(db_default=0)
    speakers = ArrayField(models.TextField(), db_default=[])

    class Meta:
        indexes = [models.Index(fields=["tenant", "user_id"], name="scope_of_user")]


class ManagedMemory(models.Model):
    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    scope = models.ForeignKey(Scope, models.PROTECT, db_index=False, related_name="memories")
    # The seq of its last audit entry.
    revision = models.IntegerField(default=0)
    created_at = models.DateTimeField()
    occurred_at = models.DateTimeField(null=True)
    valid_from = models.DateTimeField(null=True)
    valid_to = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True)
    verified_at = models.DateTimeField(null=True)
    last_accessed_at = models.DateTimeField(null=True)

    confidence = models.FloatField()
    importance = models.FloatField()
    strength = models.FloatField()
    salience = models.FloatField()
    decay_score = models.FloatField(default=0)
    access_count = models.IntegerField(default=0)

    disputed = models.BooleanField(default=False)
    immutable = models.BooleanField(default=False)
    legal_hold = models.BooleanField(default=False)
    sensitive = models.BooleanField(default=False)

    # Read off the content once, for ranking. A record without `length` is in no index.
    length = models.IntegerField(null=True)
    asks = models.BooleanField(default=False)
    mentions_time = models.BooleanField(default=False)

    position = models.IntegerField(null=True)
    run_id = models.UUIDField(null=True)
    event_seq = models.IntegerField(null=True)
    status = models.TextField()
    type = models.TextField()
    source_type = models.TextField()
    hold = models.TextField(null=True)
    verified_by = models.TextField(null=True)
    relations = models.JSONField(default=list)

    # People's words, and what would confirm a guess at them: all that purging removes.
    source_id = models.TextField(null=True)
    speaker = models.TextField(null=True)
    canonical_key = models.TextField(null=True)
    content_hash = models.TextField(null=True, db_collation="C")
    # The sources that have stated it.
    witnesses = ArrayField(models.TextField(), default=list)
    tags = ArrayField(models.TextField(), default=list)
    metadata = models.JSONField(default=dict)
    quote = models.TextField(null=True)
    content_json = models.TextField(null=True)

    class Meta:
        verbose_name = "memory"
        verbose_name_plural = "memories"
        indexes = [
            models.Index(fields=["scope", "id"], name="memory_in_scope"),
            models.Index(fields=["scope", "content_hash"], name="memory_by_value"),
            models.Index(fields=["scope", "canonical_key"], name="memory_by_key", condition=~Q(canonical_key=None)),
            models.Index(fields=["scope", "source_id", "position"], name="memory_turn", condition=~Q(source_id=None)),
            models.Index(fields=["scope"], name="memory_invalidated", condition=Q(status="invalidated")),
            models.Index(fields=["deleted_at"], name="memory_to_purge", condition=Q(status="deletion_pending")),
            models.Index(fields=["scope"], name="memory_to_revive", condition=IS_REVIVED),
            GinIndex(fields=["relations"], name="memory_derived", opclasses=["jsonb_path_ops"], condition=IS_DERIVED),
        ]
        constraints = [
            models.CheckConstraint(name="memory_status_is_known", condition=Q(status__in=list(map(str, Status)))),
            models.CheckConstraint(
                name="deleted_memory_has_no_content", condition=~Q(status="deleted") | Q(content_json=None, quote=None)
            ),
        ]

    @property
    def content(self) -> jsontext.Json:
        return jsontext.loads(self.content_json or "null")

    @property
    def held(self) -> bool:
        return self.hold is not None

    @property
    def human_verified(self) -> bool:
        return self.verified_at is not None

    @property
    def fact(self) -> Fact:
        said = (self.id, self.content_hash, self.status, self.source_type, self.valid_from, self.valid_to)
        return Fact(*said, held=self.held, protected=self.human_verified or self.immutable)

    @property
    def passage(self) -> tuple[object, ...] | None:
        """Where exactly it was said, if that is known."""
        if self.source_id is not None:
            return (self.source_id, self.position)
        return None if self.event_seq is None else (self.run_id, self.event_seq)

    def move_to(self, status: Status) -> None:
        if status not in MOVES[self.status]:
            raise conflict("ILLEGAL_MOVE", f"A memory that is {self.status} cannot become {status}.")
        self.status = status

    def relate(self, kind: RelationType, target: UUID) -> None:
        relation = {"type": kind.value, "targetId": str(target)}
        if relation not in self.relations:
            self.relations = [*self.relations, relation]

    def require_mutable(self) -> None:
        if self.immutable:
            raise conflict("MEMORY_IMMUTABLE", "This memory is immutable until a reviewer clears that flag.")


class AuditEntry(models.Model):
    """One change, chained within its scope. Reasons and old tags go in the body, which can be erased with its salt."""

    scope = models.ForeignKey(Scope, models.DO_NOTHING, **UNCHECKED)
    seq = models.IntegerField()
    memory = models.ForeignKey(ManagedMemory, models.DO_NOTHING, **UNCHECKED)
    action = models.TextField()
    actor = models.TextField()
    at = models.DateTimeField()
    # The record's standing after the change, from which `knownAt` is answered.
    status = models.TextField()
    hold = models.TextField(null=True)
    valid_to = models.DateTimeField(null=True)
    previous = models.BinaryField()
    digest = models.BinaryField()
    hash = models.BinaryField()
    salt = models.BinaryField(null=True)
    body = models.TextField(null=True)

    class Meta:
        verbose_name_plural = "audit log"
        constraints = [models.UniqueConstraint(fields=["scope", "seq"], name="audit_seq_is_unique")]
        indexes = [models.Index(fields=["memory", "seq"], name="audit_of_memory")]
        triggers = [
            pgtrigger.Protect(name="never_deleted", operation=pgtrigger.Delete),
            pgtrigger.Protect(
                name="only_erased",
                operation=pgtrigger.Update,
                condition=pgtrigger.Condition(
                    """to_jsonb(NEW) <> to_jsonb(OLD) || '{"salt": null, "body": null}'::jsonb"""
                ),
            ),
        ]


class Tombstone(models.Model):
    """Keeps a value out of a scope. The digest is keyed, so a dump does not confirm a guess at the value."""

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    scope = models.ForeignKey(Scope, models.CASCADE, related_name="tombstones")
    digest = models.BinaryField(db_index=True)
    memory = models.ForeignKey(ManagedMemory, models.CASCADE, related_name="tombstones")
    decision = models.TextField()
    actor = models.TextField()
    created_at = models.DateTimeField()


class Conflict(models.Model):
    """Records that cannot all stand, or one record that a program or model has asked to invalidate."""

    class Kind(models.TextChoices):
        VALUE = "value"
        INVALIDATION = "invalidation"

    id = models.UUIDField(primary_key=True, default=new_id, editable=False)
    scope = models.ForeignKey(Scope, models.CASCADE, related_name="conflicts")
    kind = models.TextField(choices=Kind)
    memory_ids = ArrayField(models.UUIDField())
    opened_at = models.DateTimeField()
    closed_at = models.DateTimeField(null=True)
    closed_by = models.TextField(null=True)
    kept_ids = ArrayField(models.UUIDField(), default=list)

    class Meta:
        indexes = [models.Index(fields=["id"], name="conflict_open", condition=Q(closed_at=None))]


class Posting(models.Model):
    """A term of a record. It is written with the record, so keyword search never lags."""

    # With every column in the key, a search reads the index alone.
    pk = models.CompositePrimaryKey("scope", "term", "memory", "count", "length")
    scope = models.ForeignKey(Scope, models.DO_NOTHING, **UNCHECKED)
    memory = models.ForeignKey(ManagedMemory, models.DO_NOTHING, **UNCHECKED)
    count = models.IntegerField()
    length = models.IntegerField()
    term = models.TextField(db_collation="C")

    class Meta:
        indexes = [models.Index(fields=["memory"], name="posting_of_memory")]


class Space(models.Model):
    """The vectors of one embedding model. Search uses the active space while the next is built beside it."""

    class State(models.TextChoices):
        QUEUEING = "queueing"
        BUILDING = "building"
        ACTIVE = "active"
        RETIRED = "retired"

    state = models.TextField(choices=State)
    # The embedder's settings, as JSON: a process that started before a change of model finds the new one here.
    settings = models.TextField()
    has_vectors = models.BooleanField()
    dimensions = models.IntegerField(null=True)
    retired_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["state"], condition=~Q(state="retired"), name="one_space_each")]


class Vector(models.Model):
    """Narrow, since a search reads every row of a scope."""

    pk = models.CompositePrimaryKey("memory", "space")
    memory = models.ForeignKey(ManagedMemory, models.DO_NOTHING, **UNCHECKED)
    space = models.ForeignKey(Space, models.DO_NOTHING, **UNCHECKED)
    scope = models.ForeignKey(Scope, models.DO_NOTHING, **UNCHECKED)
    at = models.DateTimeField()
    partial = models.BooleanField()
    embedding = HalfVectorField()

    class Meta:
        indexes = [models.Index(fields=["space", "scope"], name="vector_in_scope")]


class IndexJob(models.Model):
    """The outbox: a record that a space still lacks."""

    memory = models.ForeignKey(ManagedMemory, models.DO_NOTHING, **UNCHECKED)
    space = models.ForeignKey(Space, models.DO_NOTHING, **UNCHECKED)
    scope = models.ForeignKey(Scope, models.DO_NOTHING, **UNCHECKED)
    attempts = models.IntegerField(db_default=0)
    # When the next attempt may begin, which under a lease is when the lease ends. A dead letter has none.
    due_at = models.DateTimeField(null=True, db_default=Now())
    lease = models.UUIDField(null=True)
    error = models.TextField(null=True)

    class Meta:
        verbose_name = "index dead letter"
        constraints = [models.UniqueConstraint(fields=["memory", "space"], name="one_job_each")]
        indexes = [models.Index(fields=["space", "due_at"], name="job_due")]


class Snapshot(models.Model):
    """A retrieval as it was answered: ids, scores and flags, and neither the query nor any record's text."""

    id = models.UUIDField(primary_key=True, editable=False)
    tenant = models.TextField()
    # The users whose scopes were read, and whether a credential bound to one of them may read it again.
    user_ids = ArrayField(models.TextField())
    for_users = models.BooleanField()
    created_at = models.DateTimeField()
    memory_ids = ArrayField(models.UUIDField())
    body = models.TextField()
    # Its results have been added to their records' access counts.
    counted = models.BooleanField(db_default=False)

    class Meta:
        indexes = [
            models.Index(fields=["id"], name="snapshot_to_count", condition=Q(counted=False)),
            # Only counted rows are in it, so no retrieval waits for it.
            GinIndex(fields=["memory_ids", "user_ids"], name="snapshot_lineage", condition=Q(counted=True)),
        ]


class WorkingValue(models.Model):
    """Scratch state under a key. It is not searched, audited or reviewed."""

    scope = models.ForeignKey(Scope, models.CASCADE, db_index=False, related_name="working_values")
    key = models.TextField(db_collation="C")
    value_json = models.TextField()
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["scope", "key"], name="one_value_each")]
