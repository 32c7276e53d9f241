"""The little that Hypha's own ASGI layers share."""

from collections.abc import Awaitable, Callable
from typing import Any

Scope = dict[str, Any]
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Any, Any, Any], Awaitable[None]]


def supplying(body: bytes, then: Receive) -> Receive:
    """A `receive` that gives the whole body at once."""
    pending = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return pending.pop() if pending else await then()

    return receive


def with_length(headers: list[tuple[bytes, bytes]], length: int) -> list[tuple[bytes, bytes]]:
    others = [header for header in headers if header[0] not in (b"content-length", b"transfer-encoding")]
    return [*others, (b"content-length", b"%d" % length)]


async def respond(send: Send, status: int, headers: list[tuple[bytes, bytes]], body: bytes) -> None:
    await send({"type": "http.response.start", "status": status, "headers": with_length(headers, len(body))})
    await send({"type": "http.response.body", "body": body})
