"""`?wait=S`: holds a run's answer back on the event loop, so that a waiting caller has no thread or connection."""

import asyncio
import re
import time
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qs

import msgspec
from cachetools import TTLCache

from access.feeds import POLL_SECONDS
from hypha_infra import asgi, nudges
from runs.harness.lifecycle import Status
from runs.journal import SETTLED

CANCEL_SECONDS = 5
_WAITS = re.compile(r"/api/v1/(sessions/[^/]+/runs|runs/[^/]+(/cancel|/signals|/transitions|/forks)?)")


class _Seen(msgspec.Struct):
    id: str
    status: Status


class _Response(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes

    def busy_run(self) -> str | None:
        run = msgspec.json.decode(self.body, type=_Seen) if self.status < 300 and self.body else None
        return run.id if run and run.status in (Status.QUEUED, Status.RUNNING) else None


class Settlements:
    """Hears of every run that ends or comes to wait, on one subscription for the process."""

    def __init__(self) -> None:
        self.heard: TTLCache[str, float] = TTLCache(100_000, ttl=30)
        self.waiters: dict[str, set[asyncio.Event]] = {}
        self.listener: asyncio.Task[None] | None = None

    def listen(self) -> None:
        self.listener = self.listener or asyncio.create_task(self._listen())

    async def wait(self, run_id: str, since: float, seconds: float) -> None:
        """`since` is when the caller began the read that found the run busy."""
        if self.heard.get(run_id, 0) >= since:
            return
        self.waiters.setdefault(run_id, set()).add(waiter := asyncio.Event())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(seconds, POLL_SECONDS)):
                    await waiter.wait()
        finally:
            self.waiters[run_id].remove(waiter)
            if not self.waiters[run_id]:
                del self.waiters[run_id]

    async def _listen(self) -> None:
        async with nudges.listening(SETTLED, self._hear):
            await asyncio.Future()

    def _hear(self, message: nudges.Message) -> None:
        self.heard[message["run"]] = time.monotonic()
        for waiter in self.waiters.get(message["run"], ()):
            waiter.set()


settlements = Settlements()


class WaitingForRuns:
    def __init__(self, app: asgi.App) -> None:
        self.app = app

    async def __call__(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        settlements.listen()
        match = _WAITS.fullmatch(scope["path"]) if scope["method"] in ("GET", "POST") else None
        asked = parse_qs(scope["query_string"].decode("latin-1")).get("wait") if match else None
        if match and (asked or match[2] == "/cancel"):
            await self._hold(scope, receive, send, asked)
        else:
            await self.app(scope, receive, send)

    async def _hold(self, scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send, asked: list[str] | None) -> None:
        read_at = time.monotonic()
        response = first = await self._ask(scope, receive)
        # Django has refused the request unless `wait` is a number.
        until = read_at + (float(asked[-1]) if asked and first.status < 300 else CANCEL_SECONDS)
        while (run_id := response.busy_run()) and time.monotonic() < until:
            await settlements.wait(run_id, read_at, until - time.monotonic())
            read_at = time.monotonic()
            again = await self._ask(_reading(scope, run_id), asgi.supplying(b"", receive))
            # The request itself succeeded, so a passing fault in reading again leaves its last answer standing.
            response = response if again.status >= 429 else again
        await asgi.respond(send, first.status if response.status < 300 else response.status, *response[1:])

    async def _ask(self, scope: asgi.Scope, receive: asgi.Receive) -> _Response:
        messages: list[asgi.Message] = []

        async def keep(message: asgi.Message) -> None:
            messages.append(message)

        await self.app(scope, receive, keep)
        return _Response(messages[0]["status"], messages[0]["headers"], b"".join(m["body"] for m in messages[1:]))


def _reading(scope: asgi.Scope, run_id: str) -> asgi.Scope:
    path, headers = f"/api/v1/runs/{run_id}", asgi.with_length(scope["headers"], 0)
    return {**scope, "method": "GET", "path": path, "raw_path": path.encode(), "query_string": b"", "headers": headers}
