"""Records that rest on another, and what becomes of them when it proves untrue."""

from collections.abc import Collection, Iterator
from uuid import UUID

from django.db.models import QuerySet

from memory import conflicts, entitlement, ledger
from memory.ledger import Ledger
from memory.models import ManagedMemory
from memory.models.records import IS_DERIVED
from memory.rules.scopes import Address
from memory.rules.vocabulary import LIVE, Action, Hold, MemoryType, RelationType, Status


def derived_from(memory_id: UUID) -> QuerySet[ManagedMemory]:
    relation = {"type": RelationType.DERIVED_FROM.value, "targetId": str(memory_id)}
    return ManagedMemory.objects.filter(IS_DERIVED, relations__contains=[relation])


def addresses(memory_ids: Collection[UUID]) -> list[Address]:
    """The further scopes that a ledger must lock before it rejects these records."""
    return [ledger.address_of(memory.scope) for memory in _descendants(memory_ids)]


def hold_descendants(book: Ledger, rejected: ManagedMemory) -> None:
    """They leave every read and wait for a reviewer. Only a reviewer's rejection does that to a verified one."""
    ids = [memory.id for memory in _descendants([rejected.id]) if memory.scope.hash in book.scopes]
    holds = dict.fromkeys(_copies(book, rejected), Hold.RESEMBLES_INVALIDATED)
    for memory, hold in (holds | dict.fromkeys(book.get(*ids), Hold.DERIVED_FROM_INVALIDATED)).items():
        if memory.status not in LIVE or memory.held or memory.immutable:
            continue
        if memory.human_verified and not entitlement.is_reviewer(book.principal):
            conflicts.doubt(book, memory, "A memory that it rests on was invalidated.")
        else:
            memory.hold = hold.value
            book.note(memory, Action.HELD, because=rejected.id)


def absorbed(book: Ledger, keeper: ManagedMemory) -> list[ManagedMemory]:
    """The duplicates that were merged into a record, and would give its words away once it is deleted."""
    sources, replaced = (
        {relation["targetId"] for relation in keeper.relations if relation["type"] == kind}
        for kind in (RelationType.DERIVED_FROM, RelationType.SUPERSEDES)
    )
    merged = book.stored.filter(id__in=sources & replaced, status=Status.SUPERSEDED, legal_hold=False, immutable=False)
    return [each for duplicate in book.load(merged) for each in (duplicate, *absorbed(book, duplicate))]


def _copies(book: Ledger, memory: ManagedMemory) -> list[ManagedMemory]:
    """The same statement under another type, or with and without a key. Two keys make two statements."""
    if memory.type == MemoryType.EPISODIC:
        return []
    same = book.stored.filter(scope=memory.scope, content_hash=memory.content_hash, status__in=LIVE)
    same = same.filter(canonical_key=None) if memory.canonical_key else same
    return book.load(same.exclude(id=memory.id).exclude(type=MemoryType.EPISODIC))


def _descendants(memory_ids: Collection[UUID]) -> Iterator[ManagedMemory]:
    seen, waiting = set(memory_ids), list(memory_ids)
    while waiting:
        for memory in derived_from(waiting.pop()).exclude(id__in=seen).select_related("scope"):
            seen.add(memory.id)
            waiting.append(memory.id)
            yield memory
