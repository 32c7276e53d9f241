"""`/memory-sources`."""

from typing import Any

from django.urls import path

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Page
from memory.sources import reconciling


class Sources(Endpoint):
    @operation(Right.READ_INDEX)
    def get(self, principal: Principal) -> Page[reconciling.SourceState]:
        """How far each source's copies of the tenant's records are behind."""
        return Page(results=reconciling.states(principal), next=None)


class Reconciliation(Endpoint):
    @operation(Right.OPERATE, status=202)
    def post(self, principal: Principal, name: str) -> None:
        """Compare the source's copies with the tenant's records now, rather than at the daily round."""
        reconciling.request(principal, name)


routes: list[Any] = [
    path("memory-sources", Sources.as_view()),
    path("memory-sources/<str:name>/reconciliation", Reconciliation.as_view()),
]
