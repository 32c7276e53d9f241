"""What reviewers do over REST."""

from datetime import datetime
from uuid import UUID

from access.principals import Principal, Right
from access.rest import Answer, Endpoint, operation
from access.wire import Page, PageQuery, Wire
from memory import conflicts, records, review, tombstones
from memory.api.records import Revised, answer
from memory.models import Conflict, Tombstone
from memory.records import Record
from memory.shapes import Flags, ScopeRef


class Widening(Revised):
    scope: ScopeRef


class Resolution(Wire):
    keep: list[UUID]
    # The conflict's records as the reviewer saw them. If another has joined since, nothing is decided.
    memory_ids: list[UUID] | None = None


class ConflictView(Wire):
    id: UUID
    kind: str
    scope_hash: str
    memory_ids: list[UUID]
    opened_at: datetime
    closed_at: datetime | None
    closed_by: str | None
    kept_ids: list[UUID]


class TombstoneView(Wire):
    id: UUID
    scope_hash: str
    memory_id: UUID
    decision: str
    actor: str
    created_at: datetime


class Verify(Endpoint):
    @operation(Right.REVIEW, reread=records.changed)
    def post(self, principal: Principal, id: UUID, body: Revised) -> Record:
        """Say that a memory is true. This releases it if it is held."""
        review.verify(principal, id, revision=body.revision)
        return records.changed(principal, id)


class Restore(Endpoint):
    @operation(Right.REVIEW, reread=records.changed)
    def post(self, principal: Principal, id: UUID, body: Revised) -> Record:
        """Put an invalidated or superseded memory back in use."""
        review.restore(principal, id, revision=body.revision)
        return records.changed(principal, id)


class Widen(Endpoint):
    @operation(Right.REVIEW, status=201, also=200, reread=records.changed)
    def post(self, principal: Principal, id: UUID, body: Widening) -> Answer[Record]:
        """Replace a memory by a verified one in a wider scope."""
        return answer(principal, review.widen(principal, id, body.scope, revision=body.revision))


class Flag(Endpoint):
    @operation(Right.REVIEW, reread=records.changed)
    def post(self, principal: Principal, id: UUID, body: Flags) -> Record:
        review.flag(principal, id, body)
        return records.changed(principal, id)


class Conflicts(Endpoint):
    @operation(Right.REVIEW)
    def get(self, principal: Principal, query: PageQuery) -> Page[ConflictView]:
        """The open conflicts, the oldest first."""
        return self.page(conflicts.listing(principal).filter(closed_at=None), query, _conflict, by="id")


class Resolve(Endpoint):
    @operation(Right.REVIEW)
    def post(self, principal: Principal, id: UUID, body: Resolution) -> ConflictView:
        """Verify what is kept, and retire the rest."""
        return _conflict(review.resolve(principal, id, body.keep, seen=body.memory_ids))


class Tombstones(Endpoint):
    @operation(Right.REVIEW)
    def get(self, principal: Principal, query: PageQuery) -> Page[TombstoneView]:
        return self.page(tombstones.listing(principal), query, _tombstone)


class LiftTombstone(Endpoint):
    @operation(Right.REVIEW, status=204)
    def delete(self, principal: Principal, id: UUID) -> None:
        """Let the value be written again."""
        review.lift_tombstone(principal, id)


def _conflict(conflict: Conflict) -> ConflictView:
    return ConflictView.model_validate(vars(conflict) | {"scope_hash": conflict.scope.hash}, extra="ignore")


def _tombstone(tombstone: Tombstone) -> TombstoneView:
    return TombstoneView.model_validate(vars(tombstone) | {"scope_hash": tombstone.scope.hash}, extra="ignore")
