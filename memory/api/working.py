"""`/working-memory`."""

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Page, PageQuery
from memory import working
from memory.shapes import ScopeRef
from memory.working import NewValue, Value


class KeysQuery(ScopeRef, PageQuery):
    after: str | None = None  # type: ignore[assignment]


class Values(Endpoint):
    @operation(Right.READ_MEMORY)
    def get(self, principal: Principal, query: KeysQuery) -> Page[Value]:
        """One scope's values, by key."""
        return self.page(working.listing(principal, query), query, working.show, by="key")


class ValueAtKey(Endpoint):
    @operation(Right.READ_MEMORY)
    def get(self, principal: Principal, key: str, query: ScopeRef) -> Value:
        return working.get(principal, query, key)

    @operation(Right.WRITE_MEMORY)
    def put(self, principal: Principal, key: str, body: NewValue) -> Value:
        return working.put(principal, key, body)

    @operation(Right.WRITE_MEMORY, status=204)
    def delete(self, principal: Principal, key: str, query: ScopeRef) -> None:
        working.delete(principal, query, key)
