"""Rate limits, counted in Redis so that web processes share them."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings
from redis import RedisError

from access.principals import Principal
from access.problems import Problem
from hypha_infra import broker

MAX_FEEDS_FOR_A_KEY, MAX_FEEDS_FOR_A_USER = 10_000, 100

_feeds: Counter[str] = Counter()


def count(name: str, window_seconds: int) -> int:
    """How often `name` has been counted in this window. Zero while Redis is away: work goes on without limits."""
    key = f"rate:{name}:{int(time.time()) // window_seconds}"
    try:
        seen: int = broker.client().incr(key)
        if seen == 1:
            broker.client().expire(key, 2 * window_seconds)
    except RedisError:
        return 0
    return seen


def admit(principal: Principal) -> None:
    limits = settings.HYPHA.rate_limits
    _hold_to(limits.key if principal.user_id is None else limits.user, principal.credential, "This credential")
    if principal.minted_by:
        _hold_to(limits.key, principal.minted_by, "A key and all its tokens")


@contextmanager
def following(principal: Principal) -> Iterator[None]:
    """Count a socket or stream while it is open. Each web process counts its own, on its event loop."""
    limit = MAX_FEEDS_FOR_A_KEY if principal.user_id is None else MAX_FEEDS_FOR_A_USER
    if _feeds[principal.credential] >= limit:
        raise Problem(429, "TOO_MANY_FEEDS", f"This credential may have {limit:,} sockets and streams open.")
    _feeds[principal.credential] += 1
    try:
        yield
    finally:
        _feeds[principal.credential] -= 1
        if not _feeds[principal.credential]:
            del _feeds[principal.credential]


def _hold_to(limit: int, credential: str, who: str) -> None:
    if count(credential, 1) > limit:
        raise Problem(429, "RATE_LIMITED", f"{who} may make {limit} requests a second.")
