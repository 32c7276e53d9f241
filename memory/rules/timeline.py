"""The values that one `canonicalKey` has had. Their order is that of validity, whichever arrived first."""

from collections.abc import Iterable
from datetime import datetime
from typing import Generic, NamedTuple, Protocol, TypeVar

from memory.rules.vocabulary import AUTHORITY, LIVE, Status


class Fact(Protocol):
    @property
    def status(self) -> str: ...
    @property
    def source_type(self) -> str: ...
    @property
    def valid_from(self) -> datetime | None: ...
    @property
    def valid_to(self) -> datetime | None: ...
    @property
    def held(self) -> bool: ...
    @property
    def protected(self) -> bool: ...


F = TypeVar("F", bound=Fact)


class Place(NamedTuple, Generic[F]):
    # In force when the new value begins.
    displaced: list[F]
    # The first value to begin while the new one would still hold.
    successor: F | None


def holds_at(fact: Fact, moment: datetime) -> bool:
    """A superseded fact held until its `valid_to`; without one, it never did."""
    stands = fact.status in LIVE or (fact.status == Status.SUPERSEDED and fact.valid_to is not None)
    return stands and (fact.valid_from or moment) <= moment and (fact.valid_to is None or moment < fact.valid_to)


def place(start: datetime, end: datetime | None, others: Iterable[F]) -> Place[F]:
    believed = [fact for fact in others if not fact.held]
    later = {
        begins: fact
        for fact in believed
        if (begins := fact.valid_from) and start < begins and (end is None or begins < end) and holds_at(fact, begins)
    }
    return Place([fact for fact in believed if holds_at(fact, start)], later[min(later)] if later else None)


def outranks(fact: Fact, challenger: Fact) -> bool:
    return fact.protected or AUTHORITY[fact.source_type] > AUTHORITY[challenger.source_type]


def end_of(fact: Fact, replaced_from: datetime | None) -> datetime | None:
    """The `valid_to` of a fact that is replaced from that moment on, or for all of its time."""
    if replaced_from is None or (fact.valid_from and replaced_from <= fact.valid_from):
        return fact.valid_from
    return min(replaced_from, fact.valid_to or replaced_from)
