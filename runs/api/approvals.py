from typing import Annotated, Literal
from uuid import UUID

from pydantic import Field

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, Wire
from hypha_core.jsontext import Json
from runs import approvals, entitlement
from runs.harness.events import ApprovalKind
from runs.presenting import ApprovalView, approval_view, show_approval, with_requests


class ApprovalQuery(PageQuery):
    status: Literal["open", "closed"] = "open"
    kind: ApprovalKind | None = None
    run_id: UUID | None = None


class Decision(Wire):
    decision: Name
    reason: Annotated[str, Field(max_length=4000)] = ""
    arguments: dict[str, Json] | None = None
    result: Json = None


class Approvals(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, query: ApprovalQuery) -> Page[ApprovalView]:
        """Open approvals, or closed ones."""
        filters = query.model_dump(include={"kind", "run_id"}, exclude_none=True, by_alias=False)
        rows = entitlement.approvals(principal).filter(decision__isnull=query.status == "open", **filters)
        return self.page(with_requests(rows), query, lambda row: approval_view(principal, row))


class OneApproval(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, approval_id: UUID) -> ApprovalView:
        return show_approval(principal, approval_id)


class ApprovalDecision(Endpoint):
    @operation(Right.OPERATE, reread=show_approval)
    def post(self, principal: Principal, approval_id: UUID, body: Decision) -> ApprovalView:
        """Decide an approval, once. `arguments` edits the call that is approved."""
        approvals.decide(principal, approval_id, **body.model_dump(by_alias=False))
        return show_approval(principal, approval_id)
