"""Server-sent events: one run, or a session's runs one after another."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import NamedTuple, TypeVar
from uuid import UUID

import msgspec
from pydantic import Field

from access import feeds, keys, rates
from access.principals import Principal
from access.sockets import FeedQuery, query_of, token_in
from access.wire import Wire, parse
from hypha_infra import asgi, database
from hypha_site.interfaces.exchange import HEARTBEAT, Exchange, Route
from runs import entitlement
from runs.models import Run
from runs.presenting import run_feed
from runs.submitting import session_topic

Q = TypeVar("Q", bound=Wire)
ENDINGS = ("run.completed", "run.failed", "run.cancelled")
# A browser's own pause before it connects again is three seconds.
OPENING = "retry: 1000\n\n"
_ID = "([0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})"


class SessionQuery(Wire):
    # A run's number in its session, and a seq in that run.
    after: str = Field("0.0", pattern=r"^[0-9]{1,9}\.[0-9]{1,9}$")


class _Typed(msgspec.Struct):
    type: str


class _Opened(NamedTuple):
    source: feeds.Source
    ended: bool


async def run_stream(exchange: Exchange, named: str) -> None:
    run_id, after = UUID(named), _position(exchange, FeedQuery).after
    opened = await database.in_thread(lambda: _open_run(_admit(exchange), run_id))
    if opened.ended and after >= opened.source.head:
        # The one answer after which an EventSource stops connecting again.
        await asgi.respond(exchange.send, 204, [], b"")
        return
    await exchange.stream(_opening(_of_run(opened, run_id, "", after, partial(_principal, exchange))))


async def session_stream(exchange: Exchange, named: str) -> None:
    number, seq = map(int, _position(exchange, SessionQuery).after.split("."))
    source = await database.in_thread(lambda: _runs_of(_admit(exchange), UUID(named)))
    await exchange.stream(_opening(_of_session(source, number, seq, partial(_principal, exchange))))


def _position(exchange: Exchange, shape: type[Q]) -> Q:
    """An EventSource connects again to its first URL, so the header outranks the query."""
    last = exchange.header("last-event-id")
    return parse(shape, query_of(exchange.scope) | ({"after": last} if last else {}))


def _principal(exchange: Exchange) -> Principal:
    token = token_in(exchange.scope)
    return keys.authenticate_token(token) if token else exchange.principal()


def _admit(exchange: Exchange) -> Principal:
    rates.admit(principal := _principal(exchange))
    return principal


def _open_run(principal: Principal, run_id: UUID) -> _Opened:
    # Asked first, so that the head of a run that has ended is its last seq.
    ended = database.rows("SELECT 1 FROM runs_run WHERE id = %s AND ended_at IS NOT NULL", [run_id])
    return _Opened(run_feed(principal, run_id), bool(ended))


def _runs_of(principal: Principal, session_id: UUID) -> feeds.Source:
    """A feed whose frames are the ids of the session's runs."""
    session = entitlement.one(entitlement.sessions(principal), session_id)

    def read(after: int) -> list[feeds.Frame]:
        later = Run.objects.filter(session=session_id, number__gt=after).order_by("number")[: feeds.READ_LIMIT]
        return [feeds.Frame(number, str(run_id)) for number, run_id in later.values_list("number", "id")]

    return feeds.Source(session_topic(session_id), head=session.run_count, read=read)


async def _opening(pieces: AsyncGenerator[str]) -> AsyncGenerator[str]:
    async with aclosing(pieces):
        yield OPENING
        async for piece in pieces:
            yield piece


async def _of_session(source: feeds.Source, number: int, seq: int, who: Callable[[], Principal]) -> AsyncGenerator[str]:
    def open_run(run_id: UUID) -> _Opened:
        return _open_run(who(), run_id)

    async with aclosing(feeds.follow(source, max(number - 1, 0), who)) as runs:
        async for run in runs:
            if run is None:
                yield HEARTBEAT
                continue
            opened = await database.in_thread(open_run, run_id := UUID(run.text))
            async with aclosing(_of_run(opened, run_id, f"{run.seq}.", seq if run.seq == number else 0, who)) as pieces:
                async for piece in pieces:
                    yield piece


async def _of_run(
    opened: _Opened, run_id: UUID, prefix: str, after: int, who: Callable[[], Principal]
) -> AsyncGenerator[str]:
    def message(frame: feeds.Frame) -> str:
        data = f'data: {{"runId":"{run_id}",{frame.text[1:]}\n\n'
        return data if frame.seq is None else f"id: {prefix}{frame.seq}\n{data}"

    source = opened.source
    if opened.ended:
        # There is nothing to wait for, so a long past costs no subscriptions.
        while source.read and after < source.head and (past := await database.in_thread(source.read, after)):
            yield "".join(map(message, past))
            after += len(past)
        return
    # A cursor beyond the head would let the ending pass unseen.
    async with aclosing(feeds.follow(source, min(after, source.head), who)) as frames:
        async for frame in frames:
            yield message(frame) if frame else HEARTBEAT
            if frame and msgspec.json.decode(frame.text, type=_Typed).type in ENDINGS:
                return


ROUTES = [
    Route("GET", f"/api/v1/runs/{_ID}/stream", run_stream),
    Route("GET", f"/api/v1/sessions/{_ID}/stream", session_stream),
]
