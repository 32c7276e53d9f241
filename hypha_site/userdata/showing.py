"""Rows as an export shows them. Each is read through a cursor, so that an export of any size takes little memory."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.db.models import BinaryField, QuerySet
from msgspec import Raw
from pydantic.alias_generators import to_camel

from hypha_core.jsontext import Json
from memory import records
from memory.models import ManagedMemory, Snapshot
from runs import artifacts
from runs.models import Artifact, Event, Run

CHUNK = 1000


def columns(rows: QuerySet[Any], *names: str) -> Iterator[dict[str, Json]]:
    """The named columns, or all but digests and salts."""
    fields = rows.model._meta.concrete_fields
    names = names or tuple(field.attname for field in fields if not isinstance(field, BinaryField))
    keys = list(map(to_camel, names))
    for row in (rows if rows.ordered else rows.order_by("pk")).values_list(*names).iterator(CHUNK):
        yield dict(zip(keys, row, strict=True))


def runs(rows: QuerySet[Run]) -> Iterator[Json]:
    return columns(rows, "id", "session_id", "number", "status", "error_code", "started_by", "created_at", "ended_at")


def events(rows: QuerySet[Event]) -> Iterator[Json]:
    for row in columns(rows.order_by("run_id", "seq"), "run_id", "seq", "type", "at", "actor", "hash", "body"):
        body = row.pop("body")
        yield row | {"hash": row["hash"].hex(), "payload": body and Raw(body)}


def snapshots(rows: QuerySet[Snapshot]) -> Iterator[Json]:
    """Without `user_ids`, since one retrieval may have read several users' scopes."""
    return columns(rows, "id", "created_at")


def files(rows: QuerySet[Artifact]) -> Iterator[Json]:
    """JSON spells the bytes in base64."""
    for artifact in rows.order_by("id").iterator(CHUNK):
        with artifacts.opened(artifact) as file:
            about = {"id": artifact.id, "sessionId": artifact.session_id, "createdAt": artifact.created_at}
            yield about | {"path": artifact.path, "size": artifact.size, "base64": file.read()}


def memories(rows: QuerySet[ManagedMemory]) -> Iterator[Json]:
    ids = rows.order_by("id").values_list("id", flat=True).iterator(CHUNK)
    while some := list(islice(ids, CHUNK)):
        yield from (record.model_dump() for record in sorted(records.load(some), key=lambda record: record.id.int))
