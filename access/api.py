"""`/tokens`: short-lived credentials for an end user's browser. `/audit`: who administered what."""

from datetime import datetime
from uuid import UUID

from pydantic import Field

from access import audit, keys
from access.models import AdminAction, ApiKey
from access.principals import Principal, Right
from access.problems import not_found
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, Wire
from hypha_core.jsontext import Json


class NewToken(Wire):
    user_id: Name
    seconds: int = Field(900, ge=1, le=3600)


class TokenView(Wire):
    id: UUID
    token: str
    user_id: str | None
    expires_at: datetime | None


def _view(row: ApiKey) -> TokenView:
    return TokenView(id=row.id, token=keys.token_secret(row.id), user_id=row.user_id, expires_at=row.expires_at)


def _again(principal: Principal, token_id: UUID) -> TokenView:
    if row := ApiKey.objects.filter(tenant=principal.tenant, id=token_id).first():
        return _view(row)
    raise not_found("token")


class Tokens(Endpoint):
    @operation(Right.MINT_TOKENS, status=201, reread=_again)
    def post(self, principal: Principal, body: NewToken) -> TokenView:
        """Make a token that acts for one user, in the role `user`, until it expires."""
        return _view(keys.mint(principal, body.user_id, body.seconds))


class AuditQuery(PageQuery):
    action: audit.Deed | None = None
    actor: Name | None = None


class ActionView(Wire):
    id: UUID
    at: datetime
    actor: str
    action: audit.Deed
    subject: str
    detail: dict[str, Json]


def _action(row: AdminAction) -> ActionView:
    return ActionView.model_validate(row, from_attributes=True)


class Audit(Endpoint):
    @operation(Right.ADMINISTER)
    def get(self, principal: Principal, query: AuditQuery) -> Page[ActionView]:
        """The tenant's administrative actions, newest first."""
        filters = query.model_dump(mode="json", include={"action", "actor"}, exclude_none=True)
        return self.page(audit.visible(principal).filter(**filters), query, _action)
