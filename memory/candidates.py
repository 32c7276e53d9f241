"""Finds what a retrieval will rank, in one statement: each leg's best, their neighbours, and the gate's verdict."""

from dataclasses import dataclass, field
from datetime import timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from hypha_infra import database
from memory.gate import Gate
from memory.rules.cues import Window
from memory.rules.ranking import BM25_B, BM25_K1, DEPTH, Candidate

# How many of each leg's best bring their neighbours along.
SEEDS = 10
MAX_QUERY_TERMS = 64

_NEAREST = """
    SELECT memory_id AS id, -(embedding <#> %(vector)s::halfvec) AS cosine, NULL::float8 AS bm25
      FROM memory_vector WHERE space_id = %(space)s AND scope_id = ANY(%(scopes)s::bigint[])
"""
# Every leg gives (id, cosine, bm25), best first, from among `{among}`. A further source of candidates is one more
# leg: whatever it brings is confined to the scopes and judged by the gate like the rest.
_LEGS = {
    "dense": f"{_NEAREST} {{among}} ORDER BY cosine DESC LIMIT {DEPTH}",
    "dated": f"{_NEAREST} AND at BETWEEN %(since)s AND %(until)s {{among}} ORDER BY cosine DESC LIMIT {DEPTH // 3}",
    "keyword": f"""
        SELECT memory_id AS id, NULL::float8 AS cosine,
               sum(idf * count * {BM25_K1 + 1}::float8 / (count + {BM25_K1}::float8 * ({1 - BM25_B}::float8
                   + {BM25_B}::float8 * length / %(mean_length)s::float8))) AS bm25
          FROM unnest(%(terms)s::text[]) query (term),
               LATERAL (SELECT ln((greatest(%(records)s::bigint, count(*)) + 1) / (count(*) + 0.5::float8)) AS idf
                          FROM memory_posting
                         WHERE scope_id = ANY(%(scopes)s::bigint[]) AND term = query.term) rarity,
               LATERAL (SELECT memory_id, count, length FROM memory_posting
                         WHERE scope_id = ANY(%(scopes)s::bigint[]) AND term = query.term OFFSET 0) found
         WHERE true {{among}} GROUP BY memory_id ORDER BY bm25 DESC, memory_id LIMIT {DEPTH}
    """,
    "external": "SELECT unnest(%(external)s::uuid[]) AS id, NULL::float8 AS cosine, NULL::float8 AS bm25",
}
_ADMITTED = """AND memory_id IN (
    SELECT m.id FROM memory_managedmemory m {joins}
     WHERE m.scope_id = ANY(%(scopes)s::bigint[]) AND {refusal} IS NULL)"""
_STATEMENT = """
    WITH {legs}, neighbours AS (
        SELECT near.id, NULL::float8, NULL::float8
          FROM memory_managedmemory seed, LATERAL (
                   SELECT id FROM memory_managedmemory
                    WHERE scope_id = seed.scope_id AND source_id = seed.source_id AND type = 'episodic'
                      AND position BETWEEN seed.position - 2 AND seed.position + 2::bigint LIMIT 20) near
         WHERE seed.id = ANY(ARRAY({seeds})) AND seed.type = 'episodic'
    ), found AS (
        SELECT id, max(cosine) AS cosine, max(bm25) AS bm25
          FROM ({everything} UNION ALL TABLE neighbours) hit GROUP BY id
    )
    SELECT m.id::text, {refusal}, cosine, bm25,
           CASE WHEN m.type = 'episodic' THEN m.scope_id || ' ' || m.source_id END, m.position, m.length, m.asks,
           m.mentions_time, m.speaker, m.source_type, date_part('epoch', coalesce(m.occurred_at, m.created_at)),
           m.confidence + m.importance + m.strength + m.salience, m.verified_at IS NOT NULL, m.status = 'dormant'
      FROM found, LATERAL (SELECT * FROM memory_managedmemory WHERE id = found.id OFFSET 0) m {joins}
     WHERE m.scope_id = ANY(%(scopes)s::bigint[]) AND m.deleted_at IS NULL AND m.length IS NOT NULL
"""
_CORPUS = "SELECT id, record_count, term_count, speakers FROM memory_scope WHERE hash = ANY(%s::text[])"


class Corpus(NamedTuple):
    """The scopes of a retrieval, taken as one."""

    scope_ids: list[int]
    records: int
    terms: int
    speakers: list[str]

    @classmethod
    def of(cls, scope_hashes: list[str]) -> "Corpus":
        rows = database.rows(_CORPUS, [scope_hashes])
        speakers = sorted({speaker for row in rows for speaker in row[3]}, key=lambda name: (-len(name), name))
        return cls([row[0] for row in rows], sum(row[1] for row in rows), sum(row[2] for row in rows), speakers)


@dataclass
class Probe:
    """What the legs look for."""

    terms: list[str]
    window: Window | None
    space: int
    vector: str | None = None
    # What outside sources suggest, with their scores.
    external: dict[str, float] = field(default_factory=dict)


class Found(NamedTuple):
    admitted: list[Candidate]
    refused: list[Candidate]


def gather(corpus: Corpus, probe: Probe, gate: Gate, limit: int) -> Found:
    """Mostly the gate refuses little, so the legs first read their narrow tables alone, which also shows what it did
    refuse. Where that crowds out too much, they run again among the admitted only.
    """
    found = _run(corpus, probe, gate, among_admitted=False)
    refused = [candidate for candidate in found if candidate.refusal]
    if refused and _is_crowded_out(found, limit):
        found = _run(corpus, probe, gate, among_admitted=True)
    return Found([candidate for candidate in found if not candidate.refusal], refused)


def _is_crowded_out(found: list[Candidate], limit: int) -> bool:
    legs = [[each for each in found if each.cosine is not None], [each for each in found if each.bm25 is not None]]
    return any(len(leg) >= DEPTH and sum(not each.refusal for each in leg) < max(limit, DEPTH // 2) for leg in legs)


def _run(corpus: Corpus, probe: Probe, gate: Gate, *, among_admitted: bool) -> list[Candidate]:
    wanted = {"dense": probe.vector, "dated": probe.vector and probe.window, "keyword": probe.terms}
    legs = tuple(leg for leg, sought in {**wanted, "external": probe.external}.items() if sought)
    if not legs:
        return []
    statement = _statement(legs, gate.joins, gate.refusal, among_admitted)
    rows = database.rows(statement, gate.parameters | _parameters(corpus, probe))
    return [Candidate._make((*row, probe.external.get(row[0], 0))) for row in rows]


@lru_cache(maxsize=256)
def _statement(legs: tuple[str, ...], joins: str, refusal: str, among_admitted: bool) -> str:
    among = _ADMITTED.format(joins=joins, refusal=refusal) if among_admitted else ""
    return _STATEMENT.format(
        legs=", ".join(f"{leg} AS ({_LEGS[leg].format(among=among)})" for leg in legs),
        seeds=" UNION ALL ".join(f"(SELECT id FROM {leg} LIMIT {SEEDS})" for leg in legs),
        everything=" UNION ALL ".join(f"TABLE {leg}" for leg in legs),
        joins=joins,
        refusal=refusal,
    )


def _parameters(corpus: Corpus, probe: Probe) -> dict[str, Any]:
    window = probe.window
    return {
        "scopes": corpus.scope_ids,
        "records": corpus.records,
        "mean_length": max(1, corpus.terms / corpus.records),
        # Of a very long query's terms, the longest are likely to be the rarest.
        "terms": sorted(probe.terms, key=len, reverse=True)[:MAX_QUERY_TERMS],
        "space": probe.space,
        "vector": probe.vector,
        "external": list(probe.external),
        "since": window and window[0],
        "until": window and window[1] + timedelta(days=5),
    }
