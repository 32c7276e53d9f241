"""`/memory-lifecycle`."""

from pydantic import Field

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Page, Wire
from memory.api.index import Count, DeadLetterQuery
from memory.lifecycle import upkeep
from memory.models import Upkeep


class StalledScope(Wire):
    scope_hash: str
    attempts: int
    error: str | None


class ScopeSelection(Wire):
    """Without `scopeHashes`, every dead letter."""

    scope_hashes: list[str] | None = Field(None, max_length=5000)


class DeadLetters(Endpoint):
    @operation(Right.READ_INDEX)
    def get(self, principal: Principal, query: DeadLetterQuery) -> Page[StalledScope]:
        """The scopes whose lifecycle tasks have been given up on."""
        return self.page(upkeep.dead_letters(principal), query, _show, by="scope_id")


class Retry(Endpoint):
    @operation(Right.OPERATE)
    def post(self, principal: Principal, body: ScopeSelection) -> Count:
        return Count(count=upkeep.retry(principal, body.scope_hashes))


class Discard(Endpoint):
    @operation(Right.OPERATE)
    def post(self, principal: Principal, body: ScopeSelection) -> Count:
        """The scopes have their next round as usual."""
        return Count(count=upkeep.discard(principal, body.scope_hashes))


def _show(job: Upkeep) -> StalledScope:
    return StalledScope(scope_hash=job.scope.hash, attempts=job.attempts, error=job.error)
