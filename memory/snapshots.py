"""Retrievals as they were answered. A snapshot keeps what can change about each record, and refers to its words."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import transaction

from access.principals import Principal, Right
from access.problems import not_found
from access.wire import Wire
from hypha_core import jsontext
from hypha_infra import database
from memory import entitlement, records
from memory.models import AuditEntry, ManagedMemory, Scope, Snapshot
from memory.records import Record
from memory.rules.scopes import Address
from memory.rules.vocabulary import Action

COUNTED_AT_ONCE = 5000
REINFORCEMENT_BY_USE = 0.05


class Scores(Wire):
    """The score is the sum of the first eight, times `prior`. The last two are raw, and null outside a leg's best."""

    dense: float
    keyword: float
    neighbours: float
    conversation: float
    speaker: float
    date: float
    time_phrase: float
    external: float
    prior: float
    cosine: float | None
    bm25: float | None


class Hit(Wire):
    memory: Record
    score: float
    components: Scores


class Exclusion(Wire):
    id: UUID
    reason: str
    passed: list[str]


class Retrieval(Wire):
    id: UUID
    created_at: datetime
    scope_hashes: list[str]
    ranking_revision: str
    # Why the answer may be worse than usual.
    degraded: str | None
    results: list[Hit]
    excluded: list[Exclusion]


_CHANGING = {
    *("id", "status", "index_status", "revision", "relations", "valid_from", "valid_to", "last_accessed_at"),
    *("confidence", "importance", "strength", "salience", "decay_score", "access_count"),
    *("human_verified", "verified_by", "verified_at", "held", "hold_reason", "disputed"),
    *("immutable", "legal_hold", "sensitive", "expires_at"),
}
_KEPT: dict[str, Any] = dict.fromkeys(Retrieval.model_fields, True) | {
    "results": {"__all__": {"memory": _CHANGING, "score": True, "components": True}}
}
_INSERT = """
    INSERT INTO memory_snapshot (id, tenant, user_ids, for_users, created_at, memory_ids, body)
    VALUES (%s, %s, %s::text[], %s, %s, %s::uuid[], %s)
"""
_TAKE_UNCOUNTED = f"""
    UPDATE memory_snapshot SET counted = true
     WHERE id = ANY(ARRAY(SELECT id FROM memory_snapshot WHERE NOT counted
                           LIMIT {COUNTED_AT_ONCE} FOR UPDATE SKIP LOCKED))
    RETURNING id
"""
_USES = """
    SELECT memory_id, count(*), max(created_at) FROM memory_snapshot, unnest(memory_ids) memory_id
     WHERE id = ANY(%s::uuid[]) GROUP BY memory_id
"""
# A day's first use adds strength, so that a loop of retrievals counts for no more than one.
_COUNT = f"""
    UPDATE memory_managedmemory m
       SET access_count = access_count + used.times, last_accessed_at = greatest(last_accessed_at, used.at),
           decay_score = 0,
           strength = CASE WHEN immutable OR last_accessed_at::date >= used.at::date THEN strength
                           ELSE strength + (1 - strength) * {REINFORCEMENT_BY_USE} END
      FROM unnest(%s::uuid[], %s::int[], %s::timestamptz[]) used (id, times, at) WHERE m.id = used.id
"""


def keep(principal: Principal, addresses: Sequence[Address], retrieval: Retrieval) -> None:
    users = sorted({address.fields["userId"] for address in addresses if "userId" in address.fields})
    for_users = all("userId" in address.fields or entitlement.is_common(address.fields) for address in addresses)
    if principal.user_id:
        users = [principal.user_id]
    ids = [hit.memory.id for hit in retrieval.results]
    body = retrieval.model_dump_json(include=_KEPT)
    database.rows(_INSERT, [retrieval.id, principal.tenant, users, for_users, retrieval.created_at, ids, body])


def read(principal: Principal, retrieval_id: UUID) -> Retrieval:
    """The same object as at the time, but that a record deleted since is a placeholder."""
    principal.require(Right.READ_MEMORY)
    snapshot = Snapshot.objects.filter(id=retrieval_id, tenant=principal.tenant).first()
    if snapshot is None or (
        principal.user_id and not (snapshot.for_users and snapshot.user_ids == [principal.user_id])
    ):
        raise not_found("retrieval")
    body = jsontext.loads(snapshot.body)
    today = {str(record.id): record for record in records.load(snapshot.memory_ids)}
    tags = _tags_since_replaced(snapshot, {hit["memory"]["id"]: hit["memory"]["revision"] for hit in body["results"]})
    for hit in body["results"]:
        record = today[hit["memory"]["id"]]
        then = {} if record.deleted_at else hit["memory"] | {"tags": tags.get(record.id, record.tags)}
        hit["memory"] = record.model_dump() | then
    return Retrieval.model_validate(body)


@transaction.atomic
def count_uses() -> None:
    """Add new retrievals to their records' access counts, so that no retrieval writes to a record."""
    taken = [snapshot_id for (snapshot_id,) in database.rows(_TAKE_UNCOUNTED)]
    if uses := taken and database.rows(_USES, [taken]):
        ids, times, latest = map(list, zip(*uses, strict=True))
        # Whoever changes records holds their scopes' locks, so no two wait on each other's rows.
        holding = ManagedMemory.objects.filter(id__in=ids).values("scope")
        list(Scope.objects.filter(id__in=holding).order_by("hash").select_for_update(no_key=True).values("id"))
        database.rows(_COUNT, [ids, times, latest])


def _tags_since_replaced(snapshot: Snapshot, revisions: dict[str, int]) -> dict[UUID, list[str]]:
    """Tags are people's words, so their old values are in the audit log, where they can be erased."""
    edits = AuditEntry.objects.filter(memory__in=snapshot.memory_ids, action=Action.EDITED).exclude(body=None)
    tags = {}
    for memory_id, seq, body in edits.order_by("-seq").values_list("memory_id", "seq", "body"):
        before = jsontext.loads(body or "{}").get("before", {})
        if seq > revisions[str(memory_id)] and "tags" in before:
            tags[memory_id] = before["tags"]
    return tags
