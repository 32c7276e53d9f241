"""Opens and closes conflicts. A record is `disputed` exactly while it is in an open one."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django.db.models import QuerySet

from access.principals import Principal, Right
from memory import entitlement
from memory.ledger import Ledger
from memory.models import Conflict, ManagedMemory
from memory.rules.vocabulary import Action, RelationType


def listing(principal: Principal) -> QuerySet[Conflict]:
    principal.require(Right.REVIEW)
    return Conflict.objects.filter(entitlement.overseen(principal)).select_related("scope")


def open_with(*memories: ManagedMemory) -> list[Conflict]:
    disputed = [memory.id for memory in memories if memory.disputed]
    if not disputed:
        return []
    return list(Conflict.objects.filter(scope=memories[0].scope, closed_at=None, memory_ids__overlap=disputed))


def challenge(book: Ledger, challenger: ManagedMemory, rivals: Sequence[ManagedMemory]) -> None:
    """A further challenger joins the conflict that is open, so that a reviewer decides once."""
    conflict = _ongoing(book, Conflict.Kind.VALUE, rivals)
    conflict.memory_ids = list(dict.fromkeys([*conflict.memory_ids, *(each.id for each in (*rivals, challenger))]))
    conflict.save()
    for rival in rivals:
        rival.relate(RelationType.CONTRADICTS, challenger.id)
        challenger.relate(RelationType.CONTRADICTS, rival.id)
    for memory in (*rivals, challenger):
        _dispute(book, memory, conflict)


def doubt(book: Ledger, memory: ManagedMemory, reason: str) -> None:
    conflict = _ongoing(book, Conflict.Kind.INVALIDATION, [memory])
    conflict.memory_ids = [memory.id]
    conflict.save()
    _dispute(book, memory, conflict, reason=reason)


def close(book: Ledger, conflict: Conflict, kept: Sequence[UUID]) -> None:
    conflict.closed_at, conflict.closed_by, conflict.kept_ids = book.now, book.principal.actor, list(kept)
    conflict.save()
    for memory in book.get(*conflict.memory_ids):
        _settle(book, memory, conflict)


def withdraw(book: Ledger, memory: ManagedMemory) -> None:
    """The record no longer stands, so nothing is in conflict with it. A challenger stays held."""
    for conflict in open_with(memory):
        others = [other for other in book.get(*conflict.memory_ids) if other is not memory]
        if len(others) < 2:
            close(book, conflict, [])
        else:
            conflict.memory_ids.remove(memory.id)
            conflict.save()
            _settle(book, memory, conflict)


def _ongoing(book: Ledger, kind: str, memories: Sequence[ManagedMemory]) -> Conflict:
    found = (conflict for conflict in open_with(*memories) if conflict.kind == kind)
    return next(found, Conflict(scope=memories[0].scope, kind=kind, memory_ids=[], opened_at=book.now))


def _dispute(book: Ledger, memory: ManagedMemory, conflict: Conflict, **details: Any) -> None:
    memory.disputed = True
    book.note(memory, Action.DISPUTED, conflictId=conflict.id, **details)


def _settle(book: Ledger, memory: ManagedMemory, conflict: Conflict) -> None:
    memory.disputed = bool(open_with(memory))
    book.note(memory, Action.SETTLED, conflictId=conflict.id)
