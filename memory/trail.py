"""What runs know about memory. This app cannot import theirs, so the site provides the answers."""

from abc import ABC, abstractmethod
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import QuerySet

from access.principals import Principal
from memory.models import Snapshot
from memory.records import Record


class Origin(NamedTuple):
    """The message that a record was drawn from."""

    text: str
    url: str


class Use(NamedTuple):
    run_id: UUID
    url: str
    pack: str
    status: str
    at: datetime


class Trail(ABC):
    @abstractmethod
    def origin(self, principal: Principal, record: Record) -> Origin | None: ...

    @abstractmethod
    def uses(self, principal: Principal, memory_id: UUID, *, before: UUID | None, limit: int) -> list[Use]:
        """The runs that were shown the record, the newest first."""

    @abstractmethod
    def uncited(self, snapshots: QuerySet[Snapshot]) -> QuerySet[Snapshot]:
        """Those that no run needs for its lineage or its replay."""


_provided: list[Trail] = []
provide = _provided.append


def get() -> Trail:
    return _provided[-1]
