"""Pins MCP tools, so that a server cannot change what a tool means behind the back of the pack that declares it."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from access import audit
from access.principals import Principal, Right
from access.problems import conflict
from hypha_core import jsontext
from hypha_core.jsontext import Json
from runs import entitlement
from runs.models import ToolPin


def observe(tenant: str, connection: str, tool: str, definition: dict[str, Json]) -> str | None:
    """Pin a tool at its first use. Later, if it has drifted, record that and say why it is blocked."""
    seen, text = jsontext.content_hash(definition), jsontext.dumps(definition)
    first_use = {"hash": seen, "definition": text}
    pin, _ = ToolPin.objects.get_or_create(tenant=tenant, connection=connection, tool=tool, defaults=first_use)
    drifted_hash, drifted_definition = (None, None) if seen == pin.hash else (seen, text)
    if drifted_hash != pin.drifted_hash:
        # By hash too, since an operator may have accepted this very change meanwhile.
        unchanged = ToolPin.objects.filter(id=pin.id, hash=pin.hash)
        unchanged.update(drifted_hash=drifted_hash, drifted_definition=drifted_definition)
    return _why_blocked(pin, definition) if drifted_hash else None


def _why_blocked(pin: ToolPin, now: dict[str, Json]) -> str:
    pinned = jsontext.loads(pin.definition)
    changed = " and ".join(part for part in now if jsontext.canonical(now[part]) != jsontext.canonical(pinned[part]))
    return f"The MCP tool {pin} has drifted: its {changed} changed. It is blocked until an operator accepts that."


def visible_to(principal: Principal, *, drifted: bool | None = None) -> QuerySet[ToolPin]:
    principal.require(Right.OPERATE)
    pins = ToolPin.objects.filter(tenant=principal.tenant)
    return pins if drifted is None else pins.filter(drifted_hash__isnull=not drifted)


@transaction.atomic
def accept(principal: Principal, pin_id: UUID, seen_hash: str) -> ToolPin:
    """The operator names the hash that they read, so that a later change is not accepted unseen."""
    pin = entitlement.one(visible_to(principal).select_for_update(), pin_id)
    if pin.drifted_definition is None or seen_hash != pin.drifted_hash:
        raise conflict("PIN_CHANGED", f"That is not the change that waits for {pin}. Read the pin again.")
    pin.hash, pin.definition = seen_hash, pin.drifted_definition
    pin.drifted_hash = pin.drifted_definition = None
    pin.accepted_by, pin.pinned_at = principal.actor, timezone.now()
    pin.save()
    audit.record(principal, audit.Deed.DRIFT_ACCEPTED, pin.tool, connection=pin.connection, hash=seen_hash)
    return pin
