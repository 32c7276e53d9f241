"""Wakes listeners in other processes. A message may be lost, so whoever listens also looks on a slow timer."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

from channels.layers import get_channel_layer
from redis import RedisError

from hypha_infra import background

Message = dict[str, Any]
QUIET_SECONDS = 0.01

log = logging.getLogger(__name__)
_lock = threading.Lock()
_nudged_again: dict[str, bool] = {}


def nudge(topic: str) -> None:
    """Say that there are new rows. The first nudge leaves at once; those that follow closely are merged."""
    with _lock:
        pulsing = topic in _nudged_again
        _nudged_again[topic] = pulsing
    if not pulsing:
        background.start(_pulse(topic))


def tell(topic: str, message: Message) -> None:
    """Pass on something transient. Messages from one thread arrive in order."""
    background.start(_publish(topic, message))


async def _pulse(topic: str) -> None:
    while True:
        await _publish(topic, {})
        await asyncio.sleep(QUIET_SECONDS)
        with _lock:
            if not _nudged_again.pop(topic):
                return
            _nudged_again[topic] = False


async def _publish(topic: str, message: Message) -> None:
    try:
        await _layer().group_send(topic, message)
    except (RedisError, OSError) as error:
        log.debug("A nudge was lost: %s", error)


@asynccontextmanager
async def listening(topic: str, hear: Callable[[Message], None]) -> AsyncIterator[None]:
    """Call `hear` with each message on the topic; a nudge is the empty message. Outlasts Redis going away."""
    tried = asyncio.Event()
    task = asyncio.create_task(_listen(topic, hear, tried))
    try:
        await tried.wait()
        yield
    finally:
        task.cancel()


async def _listen(topic: str, hear: Callable[[Message], None], tried: asyncio.Event) -> None:
    layer = _layer()

    async def subscribe() -> str:
        channel: str = await layer.new_channel()
        await layer.group_add(topic, channel)
        return channel

    channel = await _insist(subscribe, tried)
    try:
        while True:
            hear(await layer.receive(channel))
    finally:
        with suppress(RedisError, OSError):
            await layer.group_discard(topic, channel)


async def _insist(subscribe: Callable[[], Awaitable[str]], tried: asyncio.Event) -> str:
    while True:
        try:
            return await subscribe()
        except (RedisError, OSError):
            log.debug("Redis is away; subscribing again shortly.")
        finally:
            tried.set()
        await asyncio.sleep(1)


def _layer() -> Any:
    return get_channel_layer()
