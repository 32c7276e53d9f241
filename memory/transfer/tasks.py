from uuid import UUID

from celery import shared_task

from hypha_infra import chores
from memory.transfer import importing, staging
from memory.transfer.models import Import


@shared_task(name=Import.task)
def import_rows(import_id: str) -> None:
    importing.carry_out(UUID(import_id))


chores.every(2)(Import.wake_stalled)
chores.every(3600)(staging.forget_old)
