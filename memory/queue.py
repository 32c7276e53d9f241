"""Reads the review queue. Nothing here costs more when the queue is longer."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.db.models import Sum

from access.principals import Principal, Right
from hypha_infra import database
from memory.models import Lane, QueueItem, QueueTally

PAGE = 25

_PAGE = """
    SELECT item.* FROM unnest(%(tenants)s::text[]) mine (tenant), LATERAL (
        SELECT * FROM memory_queueitem
         WHERE tenant = mine.tenant COLLATE "C" AND lane <= %(last_lane)s::smallint
           AND (lane, rank, id) > (%(lane)s::smallint, %(rank)s::float8, %(id)s::uuid)
         ORDER BY lane, rank, id LIMIT %(limit)s) item
     ORDER BY lane, rank, id LIMIT %(limit)s
"""
_OLDEST = """
    SELECT min((SELECT since FROM memory_queueitem WHERE tenant = mine.tenant COLLATE "C" ORDER BY since LIMIT 1))
      FROM unnest(%s::text[]) mine (tenant)
"""
_FOLD = """
    WITH taken AS (
        DELETE FROM memory_queuetally
         WHERE id = ANY(ARRAY(SELECT id FROM memory_queuetally
                               WHERE (tenant, lane) IN (SELECT tenant, lane FROM memory_queuetally
                                                         GROUP BY 1, 2 HAVING count(*) > 1)
                                 FOR UPDATE SKIP LOCKED))
        RETURNING *
    )
    INSERT INTO memory_queuetally (tenant, lane, count) SELECT tenant, lane, sum(count) FROM taken GROUP BY 1, 2
"""


class Position(NamedTuple):
    """A place in the queue's order, which stays valid after its item has left."""

    lane: int
    rank: float
    id: UUID


class Page(NamedTuple):
    items: list[QueueItem]
    next: Position | None


def page(reviewer: Principal, *, lane: Lane | None = None, after: Position | None = None) -> Page:
    start = after or Position(lane or 0, float("-inf"), UUID(int=0))
    bounds = {**start._asdict(), "last_lane": int(max(Lane) if lane is None else lane), "limit": PAGE + 1}
    found = list(QueueItem.objects.raw(_PAGE, {"tenants": _tenants(reviewer), **bounds, "lane": int(start.lane)}))
    items = found[:PAGE]
    return Page(items, Position(items[-1].lane, items[-1].rank, items[-1].id) if found[PAGE:] else None)


def sizes(reviewer: Principal) -> dict[Lane, int]:
    sums = QueueTally.objects.filter(tenant__in=_tenants(reviewer)).values_list("lane").annotate(Sum("count"))
    return dict.fromkeys(Lane, 0) | {Lane(lane): size for lane, size in sums}


def oldest(reviewer: Principal) -> datetime | None:
    since: datetime | None = database.rows(_OLDEST, [_tenants(reviewer)])[0][0]
    return since


def fold_tallies() -> None:
    database.rows(_FOLD)


def _tenants(reviewer: Principal) -> Sequence[str]:
    reviewer.require(Right.REVIEW)
    return [reviewer.tenant, ""] if reviewer.owns_installation else [reviewer.tenant]
