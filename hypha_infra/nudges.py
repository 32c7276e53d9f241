"""Wakes listeners in other processes. A message may be lost, so whoever listens also looks on a slow timer.

Publishing costs more than a step of a run, so a process sends what has gathered as one batch, on one group.
"""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from weakref import WeakKeyDictionary

from channels.layers import get_channel_layer
from redis import RedisError

from hypha_infra import background

Message = dict[str, Any]
Hear = Callable[[Message], None]
GROUP = "nudges"
GATHER_SECONDS = 0.008

log = logging.getLogger(__name__)
_lock = threading.Lock()
_nudged: set[str] = set()
_gathered: list[tuple[str, Message]] = []


def nudge(topic: str) -> None:
    """Say that there are new rows."""
    with _lock:
        known = topic in _nudged
        _nudged.add(topic)
    if not known:
        tell(topic, {})


def tell(topic: str, message: Message, *, at_once: bool = False) -> None:
    """Pass on something transient. Messages from one thread arrive in order."""
    with _lock:
        _gathered.append((topic, message))
        first = len(_gathered) == 1
    if at_once or first:
        loop = background.loop()
        loop.call_soon_threadsafe(loop.call_later, 0 if at_once else GATHER_SECONDS, _flush)


def _flush() -> None:
    with _lock:
        batch = _gathered.copy()
        _gathered.clear()
        _nudged.clear()
    if batch:
        background.start(_publish(batch))


async def _publish(batch: list[tuple[str, Message]]) -> None:
    try:
        await _layer().group_send(GROUP, {"batch": batch})
    except (RedisError, OSError) as error:
        log.debug("Nudges were lost: %s", error)


class _Ear:
    """An event loop's one subscription. It outlasts Redis going away."""

    def __init__(self) -> None:
        self.listeners: dict[str, list[Hear]] = {}
        self.tried = asyncio.Event()
        self.task = asyncio.create_task(self._listen())

    async def _listen(self) -> None:
        layer = _layer()
        while (channel := await self._subscribe(layer)) is None:
            await asyncio.sleep(1)
        while True:
            for topic, message in (await layer.receive(channel))["batch"]:
                for hear in self.listeners.get(topic, ()):
                    hear(message)

    async def _subscribe(self, layer: Any) -> str | None:
        try:
            channel: str = await layer.new_channel()
            await layer.group_add(GROUP, channel)
            return channel
        except (RedisError, OSError):
            return None
        finally:
            self.tried.set()


_ears: WeakKeyDictionary[asyncio.AbstractEventLoop, _Ear] = WeakKeyDictionary()


@asynccontextmanager
async def listening(topic: str, hear: Hear) -> AsyncIterator[None]:
    """Call `hear` with each message on the topic; a nudge is the empty message."""
    loop = asyncio.get_running_loop()
    ear = _ears[loop] = _ears.get(loop) or _Ear()
    ear.listeners.setdefault(topic, []).append(hear)
    try:
        await ear.tried.wait()
        yield
    finally:
        ear.listeners[topic].remove(hear)
        if not ear.listeners[topic]:
            del ear.listeners[topic]


def _layer() -> Any:
    return get_channel_layer()
