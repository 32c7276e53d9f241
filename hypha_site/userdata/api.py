"""Erasure and export over REST."""

from datetime import datetime
from uuid import UUID

from django.http import StreamingHttpResponse
from django.urls import path

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, Wire
from hypha_infra.jobs import JobStatus
from hypha_site.userdata import erasure, export
from hypha_site.userdata.models import Erasure
from runs.entitlement import one

MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}


class NewErasure(Wire):
    user_id: Name


class Kept(Wire):
    """What a legal hold kept: memories, and the sessions that they were drawn from."""

    memories: list[UUID] = []
    sessions: list[UUID] = []


class Receipt(Wire):
    id: UUID
    status: JobStatus
    requested_by: str
    requested_at: datetime
    completed_at: datetime | None
    erased: dict[str, int]
    kept: Kept
    # Why the last attempt stopped. It is tried again every few seconds.
    error: str | None


class ExportQuery(Wire):
    user_id: Name | None = None
    whole_tenant: bool = False
    format: export.Format = "jsonl"


def receipt(row: Erasure) -> Receipt:
    return Receipt.model_validate(row, from_attributes=True)


def show_receipt(principal: Principal, erasure_id: UUID) -> Receipt:
    return receipt(one(erasure.visible(principal), erasure_id))


class Erasures(Endpoint):
    @operation(Right.ADMINISTER)
    def get(self, principal: Principal, query: PageQuery) -> Page[Receipt]:
        """Receipts, newest first."""
        return self.page(erasure.visible(principal), query, receipt)

    @operation(Right.ADMINISTER, status=202, reread=show_receipt)
    def post(self, principal: Principal, body: NewErasure) -> Receipt:
        """Begin to erase all of one user's data. This cannot be undone."""
        return receipt(erasure.request(principal, body.user_id))


class OneErasure(Endpoint):
    @operation(Right.ADMINISTER)
    def get(self, principal: Principal, id: UUID) -> Receipt:
        return show_receipt(principal, id)


class Export(Endpoint):
    @operation(Right.ADMINISTER)
    def get(self, principal: Principal, query: ExportQuery) -> StreamingHttpResponse:
        """One user's data or the whole tenant's, as JSON Lines; or only the memories, as CSV."""
        chunks = export.stream(principal, query.user_id, whole_tenant=query.whole_tenant, format=query.format)
        headers = {"Content-Disposition": f'attachment; filename="hypha-export.{query.format}"'}
        return StreamingHttpResponse(chunks, MEDIA_TYPES[query.format], headers=headers | {"Cache-Control": "no-store"})


routes = [
    path("erasures", Erasures.as_view()),
    path("erasures/<uuid:id>", OneErasure.as_view()),
    path("export", Export.as_view()),
]
