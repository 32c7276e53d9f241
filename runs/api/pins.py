from datetime import datetime
from typing import Any
from uuid import UUID

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Page, PageQuery, Wire
from hypha_core import jsontext
from runs import pins
from runs.models import ToolPin


class ToolDefinition(Wire):
    hash: str
    description: str | None
    input: dict[str, Any]
    output: dict[str, Any] | None


class PinView(Wire):
    id: UUID
    connection: str
    tool: str
    pinned: ToolDefinition
    pinned_at: datetime
    accepted_by: str | None
    drifted: ToolDefinition | None


class PinQuery(PageQuery):
    drifted: bool | None = None


class PinAcceptance(Wire):
    hash: str


def show_pin(pin: ToolPin) -> PinView:
    drifted = pin.drifted_definition
    return PinView(
        id=pin.id,
        connection=pin.connection,
        tool=pin.tool,
        pinned=ToolDefinition(hash=pin.hash, **jsontext.loads(pin.definition)),
        pinned_at=pin.pinned_at,
        accepted_by=pin.accepted_by,
        drifted=ToolDefinition(hash=pin.drifted_hash, **jsontext.loads(drifted)) if drifted else None,
    )


class Pins(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, query: PinQuery) -> Page[PinView]:
        """The MCP tools in use: each as it was pinned and, if it has drifted, as it is now."""
        return self.page(pins.visible_to(principal, drifted=query.drifted), query, show_pin)


class AcceptPin(Endpoint):
    @operation(Right.OPERATE)
    def post(self, principal: Principal, pin_id: UUID, body: PinAcceptance) -> PinView:
        """Accept the drifted definition with this hash, which unblocks the tool."""
        return show_pin(pins.accept(principal, pin_id, body.hash))
