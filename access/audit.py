"""Who administered what. Each action records itself, in its own transaction, so every interface is covered.

Rows are never erased, so they hold ids, counts and the names of people, packs and tools: nothing of an end user's.
"""

from enum import StrEnum

from django.db.models import QuerySet

from access.models import AdminAction, Person
from access.principals import DEFAULT_TENANT, Principal, Right
from hypha_core.jsontext import Json, clean_text


class Deed(StrEnum):
    KEY_CREATED = "key.created"
    KEY_REVOKED = "key.revoked"
    PERSON_ADDED = "person.added"
    PERSON_CHANGED = "person.changed"
    PASSWORD_RESET = "password.reset"
    PASSWORD_CHANGED = "password.changed"
    SIGNED_IN = "sign_in.succeeded"
    SIGN_IN_FAILED = "sign_in.failed"
    PACK_PUBLISHED = "pack.published"
    PACK_ROLLED_BACK = "pack.rolled_back"
    TOOL_SWITCHED = "tool.switched"
    DRIFT_ACCEPTED = "drift.accepted"
    ERASURE_REQUESTED = "erasure.requested"
    EXPORTED = "export.started"
    IMPORTED = "import.accepted"
    DEAD_LETTERS_DISCARDED = "dead_letters.discarded"
    TOMBSTONES_VOIDED = "tombstones.voided"


def record(by: Principal, deed: Deed, subject: object = "", **detail: Json) -> None:
    AdminAction.objects.create(tenant=by.tenant, actor=by.actor, action=deed.value, subject=str(subject), detail=detail)


def record_failed_sign_in(username: str, address: str | None) -> None:
    """A name that is nobody's is not kept: it may be a password, typed into the wrong field."""
    person = Person.objects.filter(username=Person.normalize_username(clean_text(username).strip())).first()
    stranger = Principal(person.tenant if person else DEFAULT_TENANT, "anonymous", frozenset())
    record(stranger, Deed.SIGN_IN_FAILED, person.username if person else "", address=address)


def visible(principal: Principal) -> QuerySet[AdminAction]:
    principal.require(Right.ADMINISTER)
    return AdminAction.objects.filter(tenant=principal.tenant)
