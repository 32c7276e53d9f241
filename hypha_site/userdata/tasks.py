from uuid import UUID

from celery import shared_task

from hypha_infra import chores
from hypha_site.userdata import erasure, retention
from hypha_site.userdata.models import Erasure


@shared_task(name=Erasure.task)
def erase(erasure_id: str) -> None:
    erasure.carry_out(UUID(erasure_id))


@shared_task(name=retention.EXPIRE)
def expire() -> None:
    retention.expire()


chores.every(2)(Erasure.wake_stalled)
chores.every(3600)(retention.wake)
