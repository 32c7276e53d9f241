"""Writes a delivery in the transaction of its event, so that neither exists without the other."""

from typing import Any

from django.conf import settings
from django.db.models.signals import pre_save
from django.dispatch import receiver

from access.principals import DEFAULT_TENANT
from domainpacks.builtins import EXTRACTION
from hypha_infra import broker
from hypha_site.webhooks.models import Delivery
from memory.models import Conflict
from runs.harness import events as e
from runs.journal import Entry, Journal, projects

SEND = "webhooks.send"


def _is_watched(journal: Journal) -> bool:
    watched = any(hook.tenant == journal.run.tenant for hook in settings.HYPHA.webhooks.values())
    return watched and not journal.state.dry and journal.pack.spec.id != EXTRACTION


@projects(e.ApprovalRequested, e.ApprovalDecided, e.ApprovalClosed, when=_is_watched)
@projects(e.RunCompleted, e.RunFailed, e.RunCancelled, when=_is_watched)
def _of_run(journal: Journal, entry: Entry) -> None:
    _enqueue(journal.run.tenant, e.KINDS[type(entry.event)].type, run_id=journal.run.id, seq=entry.state.seq)


@receiver(pre_save, sender=Conflict)
def _of_conflict(instance: Conflict, **_: Any) -> None:
    """A conflict is saved under its scope's lock. Undoing a resolution opens it again."""
    is_open = instance.closed_at is None
    if settings.HYPHA.webhooks and is_open != Conflict.objects.filter(id=instance.id, closed_at=None).exists():
        kind = "conflict.opened" if is_open else "conflict.closed"
        _enqueue(instance.scope.tenant or DEFAULT_TENANT, kind, conflict_id=instance.id)


def _enqueue(tenant: str, kind: str, **reference: Any) -> None:
    for name, hook in settings.HYPHA.webhooks.items():
        if hook.tenant == tenant and kind in hook.events:
            Delivery.objects.create(tenant=tenant, webhook=name, type=kind, **reference)
            broker.wake(SEND, name)
