"""The `memory.*` events: one for each operation on the tenant's feed, and one for each change on its scope's."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from uuid import UUID

from django.conf import settings
from django.db import transaction

from access import feeds
from access.principals import Principal
from access.problems import Problem
from hypha_core.jsontext import dumps
from hypha_infra import nudges
from memory import audit, entitlement
from memory.models import AuditEntry, Scope
from memory.shapes import ScopeRef

MAX_NAMED = 20


@dataclass
class Report:
    """Filled in by an operation as it goes."""

    scope_hashes: list[str] = field(default_factory=list)
    memory_ids: list[UUID] = field(default_factory=list)
    error: str | None = None


@contextmanager
def reporting(tenant: str, operation: str) -> Iterator[Report]:
    report, started = Report(), time.perf_counter()
    try:
        yield report
    except Exception as error:
        report.error, report.memory_ids = error.code if isinstance(error, Problem) else "INTERNAL_ERROR", []
        announce(tenant, operation, report, started)
        raise
    transaction.on_commit(lambda: announce(tenant, operation, report, started))


def nudge(scope_hashes: Iterable[str]) -> None:
    for scope_hash in scope_hashes:
        nudges.nudge(_topic(scope_hash))


def changes(principal: Principal, query: ScopeRef) -> feeds.Source:
    """A scope's audit log, as a feed."""
    scope_hash = entitlement.readable(principal, query).hash

    def read(after: int) -> list[feeds.Frame]:
        entries = AuditEntry.objects.filter(scope__hash=scope_hash, seq__gt=after).order_by("seq")[: feeds.READ_LIMIT]
        return [feeds.Frame(entry.seq, frame(entry)) for entry in entries]

    def frame(entry: AuditEntry) -> str:
        change = audit.show(principal, entry).model_dump(mode="json", exclude={"details"})
        return dumps({"type": f"memory.{entry.action}", "scopeHash": scope_hash, **change})

    head = Scope.objects.filter(hash=scope_hash).values_list("seq", flat=True).first()
    return feeds.Source(_topic(scope_hash), head=head or 0, read=read)


def _topic(scope_hash: str) -> str:
    return scope_hash.replace("sha256:", "memory.")


def announce(tenant: str, operation: str, report: Report, started: float) -> None:
    frame = {
        "type": f"memory.{operation}",
        "scopeHashes": report.scope_hashes[:MAX_NAMED],
        "memoryIds": report.memory_ids[:MAX_NAMED],
        "count": len(report.memory_ids),
        "latencyMs": round((time.perf_counter() - started) * 1000, 2),
        "error": report.error,
        "rankingRevision": settings.HYPHA.memory.ranking_revision,
    }
    feeds.announce(tenant, frame)
