"""These wait for other servers and compute nothing, so they stay off the indexer's queue."""

from celery import shared_task

from hypha_infra import chores, outbox
from memory.sources import mirroring, reconciling


@shared_task(name=mirroring.MIRROR)
def mirror(name: str) -> None:
    outbox.alone(f"mirror {name}", lambda: mirroring.drain(name))


@shared_task(name=reconciling.RECONCILE)
def reconcile(name: str, tenant: str | None = None) -> None:
    outbox.alone(f"reconcile {name} {tenant}", lambda: reconciling.reconcile(name, tenant))


chores.every(2)(mirroring.wake_for_due)
chores.every(60)(reconciling.wake_daily)
