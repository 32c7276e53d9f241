"""One record replaces another."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q

from memory import conflicts
from memory.ledger import Ledger
from memory.models import ManagedMemory
from memory.rules import timeline
from memory.rules.vocabulary import LIVE, Action, RelationType, Status


def supersede(book: Ledger, old: ManagedMemory, new: ManagedMemory | None, since: datetime | None) -> None:
    """`old` stays true of the time before `since`; without one, or if it was held, it was never true.

    The caller notes `new`.
    """
    old.require_mutable()
    old.move_to(Status.SUPERSEDED)
    old.valid_to, old.hold = timeline.end_of(old, None if old.held else since), None
    if new:
        new.relate(RelationType.SUPERSEDES, old)
    book.note(old, Action.SUPERSEDED, by=new and new.id)
    conflicts.withdraw(book, old)


def values_beside(book: Ledger, memories: Sequence[ManagedMemory]) -> list[ManagedMemory]:
    """The stored values of these records' keys, but for those that ended before any of them begins."""
    keyed = [memory for memory in memories if memory.canonical_key]
    if not keyed:
        return []
    start = min(memory.valid_from or book.now for memory in keyed)
    rows = book.stored.filter(
        Q(valid_to=None) | Q(valid_to__gte=start),
        canonical_key__in={memory.canonical_key for memory in keyed},
        status__in=[*LIVE, Status.SUPERSEDED],
    )
    return book.load(rows)


def place(book: Ledger, memory: ManagedMemory, others: Sequence[ManagedMemory]) -> timeline.Place[ManagedMemory]:
    """Where a record goes among the other values of its key. It never displaces a stronger record of its own value."""
    displaced, successor = timeline.place(memory.valid_from or book.now, memory.valid_to, others)
    differs = [o for o in displaced if o.content_hash != memory.content_hash or not timeline.outranks(o, memory)]
    return timeline.Place(differs, successor)


def take(book: Ledger, memory: ManagedMemory, where: timeline.Place[ManagedMemory]) -> None:
    for old in where.displaced:
        supersede(book, old, memory, memory.valid_from)
    if where.successor:
        supersede(book, memory, where.successor, where.successor.valid_from)
        book.note(where.successor, Action.EDITED, supersedes=memory.id)
