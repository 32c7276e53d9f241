"""Counts each run once, after it has ended, into the buckets that the overview's charts read."""

from django.db import transaction

from hypha_infra import database
from hypha_site.dashboard.models import TallyCursor

# A bucket's seconds, and how many buckets a chart shows.
WIDTHS = {60: 60, 3600: 24, 86400: 30}
# Metrics add up buckets of this width, which outlast the charts'.
YEAR = 365 * 86400
AT_ONCE = 2000
CLOCK_SLACK_MS = 2000

# Ids begin with their time. A run gets its id within the transaction that inserts it, so every run from before the
# oldest open transaction can be seen; the seconds taken off allow for the clocks of other hosts.
_FRESH = """
    SELECT id FROM runs_run WHERE id > %s AND id < (
        SELECT rpad(lpad(to_hex((extract(epoch FROM least(now(), min(xact_start))) * 1000)::bigint - %s), 12, '0'),
                    32, '0')::uuid
          FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL)
     ORDER BY id LIMIT %s
"""
# It answers with the runs that it could not count yet, from the same snapshot.
_COUNT = """
    WITH run AS (SELECT * FROM runs_run WHERE id = ANY(%(ids)s::uuid[])),
    calls AS (
        SELECT run.id, tenant, ended_at, coalesce(nullif(reply->>'model', ''), alias, 'erased') AS name,
               (type = 'model.failed')::int AS failed, extract(epoch FROM at - asked_at) AS seconds,
               coalesce((reply#>>'{usage,inputTokens}')::bigint, 0)
                   + coalesce((reply#>>'{usage,outputTokens}')::bigint, 0) AS tokens,
               CASE WHEN type = 'model.failed' THEN 0 ELSE (reply#>>'{usage,cost}')::float END AS cost,
               -- A fork repeats these from its source, and nobody pays for them again.
               coalesce(e.seq <= copied_seq, false) AS copied
          FROM run, LATERAL (
                SELECT seq, type, at, body::jsonb AS reply, lag(at) OVER calls AS asked_at,
                       lag(body::jsonb->>'model') OVER calls AS alias
                  FROM runs_event WHERE run_id = run.id AND type IN ('model.requested', 'model.replied', 'model.failed')
                WINDOW calls AS (ORDER BY seq)) e
         WHERE ended_at IS NOT NULL AND type <> 'model.requested'
    ), counted AS (
        SELECT run.tenant, ended_at, 'pack' AS by, v.pack AS name, (status = 'failed')::int AS failed, seconds,
               input_tokens + output_tokens - coalesce(copied.tokens, 0) AS tokens,
               run.cost - coalesce(copied.cost, 0) AS cost
          FROM run JOIN domainpacks_packversion v ON v.id = pack_version_id
               LEFT JOIN (SELECT id, sum(tokens) AS tokens, sum(cost) AS cost FROM calls WHERE copied GROUP BY id)
                    copied ON copied.id = run.id
         WHERE ended_at IS NOT NULL
        UNION ALL
        SELECT tenant, ended_at, 'model', name, failed, seconds, tokens, cost FROM calls WHERE NOT copied
    ), added AS (
        INSERT INTO dashboard_tally AS t
               (tenant, width, by, start, name, count, failed, seconds, tokens, cost, unpriced)
        SELECT tenant, width, by, date_bin(width * interval '1 s', ended_at, 'epoch'), name, count(*), sum(failed),
               coalesce(sum(seconds), 0), sum(tokens), coalesce(sum(cost), 0), count(*) - count(cost)
          FROM counted, unnest(%(widths)s::int[], %(kept)s::int[]) AS bucket (width, kept)
         WHERE ended_at > now() - width * kept * interval '1 s' GROUP BY 1, 2, 3, 4, 5
            ON CONFLICT (tenant, width, by, start, name) DO UPDATE SET count = t.count + excluded.count,
               failed = t.failed + excluded.failed, seconds = t.seconds + excluded.seconds,
               tokens = t.tokens + excluded.tokens, cost = t.cost + excluded.cost,
               unpriced = t.unpriced + excluded.unpriced
    )
    SELECT id FROM run WHERE ended_at IS NULL
"""
_FORGET = """
    DELETE FROM dashboard_tally t USING unnest(%(widths)s::int[], %(kept)s::int[]) AS bucket (width, kept)
     WHERE t.width = bucket.width AND start < now() - t.width * kept * interval '1 s'
"""
_BUCKETS = {"widths": [*WIDTHS, YEAR], "kept": [*WIDTHS.values(), 60]}


@transaction.atomic
def count_ended_runs() -> bool:
    """Whether more may be waiting. A step is short, since other chores share the thread."""
    TallyCursor.objects.get_or_create(id=1)
    cursor = TallyCursor.objects.select_for_update(skip_locked=True).first()
    if cursor is None:
        return False
    fresh = [run_id for (run_id,) in database.rows(_FRESH, [cursor.last_seen, CLOCK_SLACK_MS, AT_ONCE])]
    if ids := [*cursor.unfinished, *fresh]:
        unfinished = sorted(run_id for (run_id,) in database.rows(_COUNT, {"ids": ids, **_BUCKETS}))
        if fresh or unfinished != cursor.unfinished:
            cursor.unfinished, cursor.last_seen = unfinished, fresh[-1] if fresh else cursor.last_seen
            cursor.save()
    return len(fresh) == AT_ONCE


def forget_old_buckets() -> None:
    database.rows(_FORGET, _BUCKETS)
