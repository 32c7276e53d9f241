"""The values that one `canonicalKey` has had. Their order is that of validity, whichever arrived first."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from memory.rules.vocabulary import AUTHORITY, LIVE, Status


class Fact(NamedTuple):
    id: UUID
    value: str | None
    status: str
    source_type: str
    valid_from: datetime | None
    valid_to: datetime | None
    held: bool
    # Verified or immutable.
    protected: bool


def holds_at(fact: Fact, moment: datetime) -> bool:
    """A superseded fact held until its `valid_to`; without one, it never did."""
    stands = fact.status in LIVE or (fact.status == Status.SUPERSEDED and fact.valid_to is not None)
    return stands and (fact.valid_from or moment) <= moment and (fact.valid_to is None or moment < fact.valid_to)


def displaced_by(new: Fact, others: Iterable[Fact]) -> list[Fact]:
    """What is in force when the new fact begins. A stronger fact with the same value stays beside it."""
    in_force = [old for old in others if not old.held and new.valid_from and holds_at(old, new.valid_from)]
    return [old for old in in_force if old.value != new.value or not outranks(old, new)]


def successor_of(new: Fact, others: Iterable[Fact]) -> Fact | None:
    """The first fact to begin while the new one would still hold."""
    later = {
        begins: old
        for old in others
        if (begins := old.valid_from) and begins != new.valid_from and not old.held
        if holds_at(new, begins) and holds_at(old, begins)
    }
    return later[min(later)] if later else None


def outranks(fact: Fact, challenger: Fact) -> bool:
    return fact.protected or AUTHORITY[fact.source_type] > AUTHORITY[challenger.source_type]


def end_of(fact: Fact, replaced_from: datetime | None) -> datetime | None:
    """The `valid_to` of a fact that is replaced from that moment on, or for all of its time."""
    if replaced_from is None or (fact.valid_from and replaced_from <= fact.valid_from):
        return fact.valid_from
    return min(replaced_from, fact.valid_to or replaced_from)
