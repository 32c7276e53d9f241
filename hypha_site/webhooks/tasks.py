from celery import shared_task

from hypha_infra import chores, outbox
from hypha_site.webhooks import sending
from hypha_site.webhooks.queueing import SEND


@shared_task(name=SEND)
def send(name: str) -> None:
    outbox.alone(f"webhook {name}", lambda: sending.drain(name))


chores.every(1)(sending.wake_for_due)
chores.every(600)(sending.tidy)
