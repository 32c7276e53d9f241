from typing import Any
from uuid import UUID

from celery import shared_task, signals

from hypha_infra import broker, chores
from runs import caches, driver, history, leases, schedules
from runs.journal import DRIVE


@shared_task(name=DRIVE)
def drive(run_id: str) -> None:
    if not leases.draining.is_set():
        driver.drive(UUID(run_id))


@chores.every(0.25)
def wake_overdue_runs() -> None:
    for run_id in leases.overdue():
        broker.wake(DRIVE, str(run_id))


chores.every(1)(schedules.fire_due)
chores.every(60)(caches.drop_expired)
chores.every(60)(history.forget_idle)


@signals.worker_shutting_down.connect
def drain(**_: Any) -> None:
    """Each driver finishes the call that it has in flight, and hands its run on."""
    leases.draining.set()
