"""`/webhook-deliveries`."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.urls import path
from pydantic import Field

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, Wire
from hypha_site.webhooks import sending
from hypha_site.webhooks.models import Delivery
from memory.api.index import Count


class DeliveryQuery(PageQuery):
    status: Delivery.Status | None = None
    webhook: Name | None = None
    run_id: UUID | None = None


class DeliveryAttempt(Wire):
    at: datetime
    milliseconds: int
    error: str | None


class DeliveryView(Wire):
    id: UUID
    webhook: str
    type: str
    run_id: UUID | None
    seq: int | None
    conflict_id: UUID | None
    status: Delivery.Status
    error: str | None
    created_at: datetime
    due_at: datetime | None
    log: list[DeliveryAttempt]


class DeadDeliveries(Wire):
    """Without `ids`, every dead letter."""

    ids: list[UUID] | None = Field(None, max_length=5000)


class Deliveries(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, query: DeliveryQuery) -> Page[DeliveryView]:
        """The delivery log, newest first."""
        wanted = query.model_dump(by_alias=False, exclude_none=True, exclude={"limit", "after"})
        return self.page(sending.visible(principal).filter(**wanted), query, _show)


class RetryDeliveries(Endpoint):
    @operation(Right.OPERATE)
    def post(self, principal: Principal, body: DeadDeliveries) -> Count:
        return Count(count=sending.retry(principal, body.ids))


def _show(delivery: Delivery) -> DeliveryView:
    return DeliveryView(**{name: getattr(delivery, name) for name in DeliveryView.model_fields})


routes: list[Any] = [
    path("webhook-deliveries", Deliveries.as_view()),
    path("webhook-deliveries/retry", RetryDeliveries.as_view()),
]
