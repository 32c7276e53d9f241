"""Records that rest on another, and what becomes of them when it proves untrue."""

from collections.abc import Collection, Iterator
from uuid import UUID

from django.db.models import QuerySet

from memory import ledger
from memory.ledger import Ledger
from memory.models import ManagedMemory
from memory.models.records import IS_DERIVED
from memory.rules.scopes import Address
from memory.rules.vocabulary import LIVE, Action, Hold, RelationType


def derived_from(memory_id: UUID) -> QuerySet[ManagedMemory]:
    relation = {"type": RelationType.DERIVED_FROM.value, "targetId": str(memory_id)}
    return ManagedMemory.objects.filter(IS_DERIVED, relations__contains=[relation])


def addresses(memory_ids: Collection[UUID]) -> list[Address]:
    """The further scopes that a ledger must lock before it rejects these records."""
    return [ledger.address_of(memory.scope) for memory in _descendants(memory_ids)]


def hold_descendants(book: Ledger, rejected: ManagedMemory) -> None:
    """They leave every read and wait for a reviewer, verified or not."""
    ids = [memory.id for memory in _descendants([rejected.id]) if memory.scope.hash in book.scopes]
    for memory in book.get(*ids):
        if memory.status in LIVE and not (memory.held or memory.immutable):
            memory.hold = Hold.DERIVED_FROM_INVALIDATED.value
            book.note(memory, Action.HELD, because=rejected.id)


def _descendants(memory_ids: Collection[UUID]) -> Iterator[ManagedMemory]:
    seen, waiting = set(memory_ids), list(memory_ids)
    while waiting:
        for memory in derived_from(waiting.pop()).exclude(id__in=seen).select_related("scope"):
            seen.add(memory.id)
            waiting.append(memory.id)
            yield memory
