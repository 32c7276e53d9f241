"""Redis, which holds nothing that Hypha cannot do without."""

import logging
from functools import cache

from celery import current_app
from django.conf import settings
from django.db import transaction
from kombu.exceptions import OperationalError
from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

log = logging.getLogger(__name__)


@cache
def client() -> Redis:
    return Redis.from_url(settings.REDIS_URL, socket_timeout=1, socket_connect_timeout=1, retry=Retry(NoBackoff(), 1))


def wake(task: str, *ids: str) -> None:
    """Send a Celery message once the transaction commits. If it is lost, a chore finds the row that is due."""

    def send() -> None:
        try:
            current_app.send_task(task, ids, retry=False, ignore_result=True)
        except (OperationalError, RedisError) as error:
            log.warning("The broker did not take %s: %s", task, error)

    transaction.on_commit(send)
