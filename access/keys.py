"""Makes, checks and revokes API keys."""

import secrets
from datetime import datetime
from hashlib import sha256
from uuid import UUID

from django.utils import timezone

from access.models import ApiKey, Person
from access.principals import PEOPLE, Principal, Right, Role
from access.problems import invalid, not_found, unauthenticated
from hypha_infra import database

_FIND = """
    SELECT k.id, k.tenant, k.name, k.role, k.user_id, k.writes_wide_memory, p.username
      FROM access_apikey k LEFT JOIN access_person p ON p.id = k.person_id
     WHERE k.digest = %s AND k.revoked_at IS NULL AND (k.expires_at IS NULL OR k.expires_at > now())
       AND (p.id IS NULL OR p.is_active AND p.roles && ARRAY[k.role, 'owner']::varchar[])
"""


def create(
    by: Principal,
    name: str,
    role: Role,
    *,
    user_id: str | None = None,
    writes_wide_memory: bool = False,
    expires_at: datetime | None = None,
) -> tuple[ApiKey, str]:
    """The key and its secret, which cannot be shown again."""
    by.require(Right.ADMINISTER)
    if (role is Role.USER) != bool(user_id):
        raise invalid("A key of the role `user` needs a user id, and no other key takes one.")
    if writes_wide_memory and role is not Role.APP:
        raise invalid("Only a key of the role `app` can be granted workspace and tenant memory.")
    secret = "hypha_" + secrets.token_urlsafe(32)
    key = ApiKey.objects.create(
        tenant=by.tenant,
        name=name,
        digest=_digest(secret),
        role=role,
        user_id=user_id or None,
        writes_wide_memory=writes_wide_memory,
        person=_person_behind(by) if role in PEOPLE else None,
        expires_at=expires_at,
    )
    return key, secret


def revoke(by: Principal, key_id: UUID) -> None:
    by.require(Right.ADMINISTER)
    if not ApiKey.objects.filter(tenant=by.tenant, id=key_id, revoked_at=None).update(revoked_at=timezone.now()):
        raise not_found("key")


def authenticate(authorization: str) -> Principal:
    """The principal behind an `Authorization` header."""
    scheme, _, secret = authorization.partition(" ")
    found = database.rows(_FIND, [_digest(secret.strip())]) if scheme.lower() == "bearer" else []
    if not found:
        raise unauthenticated()
    key_id, tenant, name, role, user_id, writes_wide_memory, username = found[0]
    actor = f"person:{username}" if username else f"user:{key_id}" if user_id else f"key:{name}"
    return Principal(tenant, actor, frozenset({Role(role)}), user_id, writes_wide_memory, f"key:{key_id}")


def _person_behind(principal: Principal) -> Person | None:
    kind, _, username = principal.actor.partition(":")
    return Person.objects.get(username=username) if kind == "person" else None


def _digest(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
