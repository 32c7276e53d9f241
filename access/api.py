"""`/tokens`: short-lived credentials for an end user's browser."""

from datetime import datetime
from uuid import UUID

from pydantic import Field

from access import keys
from access.models import ApiKey
from access.principals import Principal, Right
from access.problems import not_found
from access.rest import Endpoint, operation
from access.wire import Name, Wire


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
