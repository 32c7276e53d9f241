"""Working memory: values under keys, within a scope, that lapse."""

from datetime import datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from pydantic import Field

from access.principals import Principal
from access.problems import invalid, not_found, too_large
from access.wire import Wire
from hypha_core import jsontext
from memory import entitlement, ledger, newcomers
from memory.models import WorkingValue
from memory.rules.scopes import Address
from memory.shapes import MAX_CONTENT_BYTES, ScopeRef

MAX_KEY_CHARACTERS = 256


class NewValue(Wire):
    scope: ScopeRef
    value: Any
    ttl_seconds: float = Field(3600, gt=0, le=30 * 86_400)


class Value(Wire):
    key: str
    value: Any
    expires_at: datetime


@transaction.atomic
def put(principal: Principal, key: str, new: NewValue) -> Value:
    address = entitlement.writable(principal, new.scope)
    value_json = jsontext.dumps(newcomers.safe(new.value))
    if len(value_json.encode()) > MAX_CONTENT_BYTES:
        raise too_large("A working value may be at most 1 MB.")
    (scope,) = ledger.lock([address])
    fields = {"value_json": value_json, "expires_at": timezone.now() + timedelta(seconds=new.ttl_seconds)}
    return show(WorkingValue.objects.update_or_create(scope=scope, key=_checked(key), defaults=fields)[0])


def get(principal: Principal, scope: ScopeRef, key: str) -> Value:
    row = listing(principal, scope).filter(key=_checked(key)).first()
    if row is None:
        raise not_found("key")
    return show(row)


def listing(principal: Principal, scope: ScopeRef) -> QuerySet[WorkingValue]:
    return _current(entitlement.readable(principal, scope))


def delete(principal: Principal, scope: ScopeRef, key: str) -> None:
    _current(entitlement.writable(principal, scope)).filter(key=_checked(key)).delete()


def drop_lapsed() -> None:
    WorkingValue.objects.filter(expires_at__lte=timezone.now()).delete()


def show(row: WorkingValue) -> Value:
    return Value(key=row.key, value=jsontext.loads(row.value_json), expires_at=row.expires_at)


def _current(address: Address) -> QuerySet[WorkingValue]:
    return WorkingValue.objects.filter(scope__hash=address.hash, expires_at__gt=timezone.now())


def _checked(key: str) -> str:
    if not 0 < len(key) <= MAX_KEY_CHARACTERS or key != jsontext.clean_text(key):
        raise invalid(f"A key is 1 to {MAX_KEY_CHARACTERS} characters of valid text.")
    return key
