"""Which workers are alive, and how much waits for them."""

import os
import socket
import time
from contextlib import suppress
from typing import NamedTuple

from celery import current_app
from redis import RedisError

from hypha_infra import broker

BEAT_SECONDS = 3
SILENT_SECONDS = 4 * BEAT_SECONDS
QUEUES = ("runs", "indexing")


class Queue(NamedTuple):
    name: str
    messages: int
    workers: list[str]


def beat() -> None:
    now, name = time.time(), f"{socket.gethostname()}:{os.getpid()}"
    with suppress(RedisError), broker.client().pipeline(transaction=False) as pipe:
        for queue in current_app.amqp.queues.consume_from:
            pipe.zadd(f"workers:{queue}", {name: now})
            pipe.zremrangebyscore(f"workers:{queue}", 0, now - SILENT_SECONDS)
        pipe.execute()


def queues() -> list[Queue] | None:
    """None while Redis is away."""
    with suppress(RedisError), broker.client().pipeline(transaction=False) as pipe:
        for queue in QUEUES:
            pipe.llen(queue)
            pipe.zrangebyscore(f"workers:{queue}", time.time() - SILENT_SECONDS, "+inf")
        answers = pipe.execute()
        return [
            Queue(queue, messages, sorted(name.decode() for name in beats))
            for queue, messages, beats in zip(QUEUES, answers[::2], answers[1::2], strict=True)
        ]
    return None
