"""What a webhook is sent. It is read from the event at each attempt, so that erased words are not sent later."""

import base64
import hmac
import time
from collections.abc import Sequence
from datetime import datetime
from typing import cast
from uuid import UUID

from hypha_core import jsontext
from hypha_core.jsontext import Json
from hypha_core.redaction import mask_all
from hypha_infra.deployment import SECRETS
from hypha_site.webhooks.models import Delivery
from memory.models import Conflict
from runs.models import Event

# The parts of an event that may hold people's words, and those that may not.
_WORDS = ("output", "error", "arguments", "reason")
_PLAIN = ("kind", "tool", "choices", "expiresAt", "decision", "by", "cause")


def body_of(delivery: Delivery) -> bytes | None:
    """None if the event has been erased."""
    found = _of_conflict(delivery) if delivery.conflict_id else _of_run(delivery)
    if found is None:
        return None
    at, data = found
    return jsontext.dumps(
        {"type": delivery.type, "timestamp": at, "data": {"tenant": delivery.tenant, **data}}
    ).encode()


def signed(delivery_id: UUID, body: bytes, keys: Sequence[bytes]) -> dict[str, str]:
    """The headers of the Standard Webhooks scheme."""
    now = str(int(time.time()))
    digests = [hmac.digest(key, f"{delivery_id}.{now}.".encode() + body, "sha256") for key in keys]
    signatures = " ".join(f"v1,{base64.b64encode(digest).decode()}" for digest in digests)
    return {"webhook-id": str(delivery_id), "webhook-timestamp": now, "webhook-signature": signatures}


def _of_run(delivery: Delivery) -> tuple[datetime, dict[str, Json]] | None:
    events = Event.objects.filter(run=cast(UUID, delivery.run_id), seq=delivery.seq or 0).exclude(body=None)
    for event in events.select_related("run__session"):
        session, payload = event.run.session, jsontext.loads(str(event.body))
        data = {"runId": event.run_id, "seq": event.seq, "sessionId": session.id, "userId": session.user_id}
        data |= {"pack": session.pack, **({"approvalId": payload["id"]} if "id" in payload else {})}
        data |= {name: payload[name] for name in _PLAIN if name in payload}
        return event.at, data | {name: mask_all(payload[name], SECRETS) for name in _WORDS if name in payload}
    return None


def _of_conflict(delivery: Delivery) -> tuple[datetime, dict[str, Json]] | None:
    # An erased scope keeps an empty user id.
    conflicts = Conflict.objects.filter(id=str(delivery.conflict_id)).exclude(scope__user_id="")
    for conflict in conflicts.select_related("scope"):
        data = {"conflictId": conflict.id, "kind": conflict.kind, "scope": conflict.scope.fields}
        data |= {"memoryIds": conflict.memory_ids}
        if delivery.type == "conflict.closed" and conflict.closed_at:
            data |= {"keptIds": conflict.kept_ids, "by": conflict.closed_by}
        return delivery.created_at, data
    return None
