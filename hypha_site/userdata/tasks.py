from uuid import UUID

from celery import shared_task

from hypha_infra import chores
from hypha_site.userdata import erasure


@shared_task(name=erasure.ERASE)
def erase(erasure_id: str) -> None:
    erasure.carry_out(UUID(erasure_id))


chores.every(2)(erasure.wake_stalled)
