"""`/memory-index`."""

from uuid import UUID

from pydantic import Field

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Page, SeqQuery, Wire
from memory import indexing
from memory.models import IndexJob


class DeadLetterQuery(SeqQuery):
    after: int = Field(0, ge=0, lt=2**63)


class DeadLetter(Wire):
    memory_id: UUID
    attempts: int
    error: str | None


class Selection(Wire):
    """Without `memoryIds`, every dead letter."""

    memory_ids: list[UUID] | None = Field(None, max_length=5000)


class Count(Wire):
    count: int


class Index(Endpoint):
    @operation(Right.READ_INDEX)
    def get(self, principal: Principal) -> indexing.IndexState:
        """How many of the tenant's records await a vector, and how many have been given up on."""
        return indexing.state(principal)


class DeadLetters(Endpoint):
    @operation(Right.READ_INDEX)
    def get(self, principal: Principal, query: DeadLetterQuery) -> Page[DeadLetter]:
        return self.page(indexing.dead_letters(principal), query, _show, by="id")


class Retry(Endpoint):
    @operation(Right.OPERATE)
    def post(self, principal: Principal, body: Selection) -> Count:
        return Count(count=indexing.retry(principal, body.memory_ids))


class Discard(Endpoint):
    @operation(Right.OPERATE)
    def post(self, principal: Principal, body: Selection) -> Count:
        """The records stay, and are found by keyword."""
        return Count(count=indexing.discard(principal, body.memory_ids))


def _show(job: IndexJob) -> DeadLetter:
    return DeadLetter(memory_id=job.memory_id, attempts=job.attempts, error=job.error)
