"""`/contexts`."""

from uuid import UUID

from pydantic import Field

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Wire
from hypha_core.tokens import tokens_in
from memory import contexts, retrieval
from memory.shapes import Search


class NewContext(Search):
    tokens: int = Field(1000, ge=150, le=200_000)


class Context(Wire):
    # Of the retrieval, whose snapshot explains it.
    id: UUID
    text: str
    tokens: int
    memory_ids: list[UUID]
    degraded: str | None


class Contexts(Endpoint):
    @operation(Right.READ_MEMORY, status=201, asks=True)
    def post(self, principal: Principal, body: NewContext) -> Context:
        """A retrieval as a block for a prompt, for an agent that runs elsewhere."""
        found = retrieval.retrieve(principal, body)
        text, ids = contexts.block(found, body.tokens)
        tokens = tokens_in(text) if text else 0
        return Context(id=found.id, text=text, tokens=tokens, memory_ids=ids, degraded=found.degraded)
