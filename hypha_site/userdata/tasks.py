from uuid import UUID

from celery import shared_task

from hypha_infra import chores
from hypha_site.userdata import erasure
from hypha_site.userdata.models import Erasure


@shared_task(name=Erasure.task)
def erase(erasure_id: str) -> None:
    erasure.carry_out(UUID(erasure_id))


chores.every(2)(Erasure.wake_stalled)
