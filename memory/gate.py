"""The checks that follow entitlement and scope, in order. They exist only here, as SQL, and every read uses them.

A statement selects the record as `m`, adds `joins` after it, and reads `refusal`.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from pydantic.alias_generators import to_camel

from hypha_core.jsontext import dumps
from memory.rules.vocabulary import LIVE, Status
from memory.shapes import Comparison, Filter, View

Check = tuple[str, str]

_STANDING_THEN = """
    LEFT JOIN LATERAL (
        SELECT status, hold, valid_to FROM memory_auditentry
         WHERE memory_id = m.id AND at <= %(known_at)s ORDER BY seq DESC LIMIT 1
    ) past ON true
"""
_FILTERS = {
    "statuses": "{standing}.status = ANY({value}::text[])",
    "types": "m.type = ANY({value}::text[])",
    "visibility": "(SELECT visibility FROM memory_scope WHERE id = m.scope_id) = ANY({value}::text[])",
    "source_types": "m.source_type = ANY({value}::text[])",
    "tags_any": "m.tags && {value}::text[]",
    "tags_all": "m.tags @> {value}::text[]",
    "exclude_tags": "NOT m.tags && {value}::text[]",
    "canonical_keys": "m.canonical_key = ANY({value}::text[])",
    "relation_types": "jsonb_path_query_array(m.relations, '$[*].type') ?| {value}::text[]",
    "verified_only": "m.verified_at <= coalesce(%(known_at)s::timestamptz, 'infinity')",
    "conflict_free_only": "NOT m.disputed",
    "legal_hold_only": "m.legal_hold",
    "confidence_gte": "m.confidence >= {value}",
    "importance_gte": "m.importance >= {value}",
    "occurred_after": "coalesce(m.occurred_at, m.created_at) >= {value}",
    "occurred_before": "coalesce(m.occurred_at, m.created_at) < {value}",
}
_ORDERED = "jsonb_typeof({field}) = jsonb_typeof({value}) AND {field} %s {value}"
_OPERATORS = {
    "eq": "{field} = {value}",
    "ne": "{field} IS DISTINCT FROM {value}",
    "gt": _ORDERED % ">",
    "gte": _ORDERED % ">=",
    "lt": _ORDERED % "<",
    "lte": _ORDERED % "<=",
    "in_": "{field} IN (SELECT jsonb_array_elements({value}))",
    "exists": "to_jsonb({field} IS NOT NULL) = {value}",
}


class Gate:
    def __init__(self, view: View, wanted: Filter, now: datetime, *, open_to_reviewer: bool = False) -> None:
        believed = view.known_at or now
        self.moment = view.valid_at or believed
        self.parameters: dict[str, Any] = {"known_at": view.known_at, "believed": believed, "valid_at": self.moment}
        self.joins, self._standing = (_STANDING_THEN, "past") if view.known_at else ("", "m")
        self._checks = [*([] if open_to_reviewer else self._rules(view)), *self._filters(wanted)]

    @property
    def refusal(self) -> str:
        """NULL for a record that passes. Otherwise the check that it fails first, or the status that keeps it out."""
        reasons = {"status": f"CASE WHEN m.deleted_at IS NULL THEN {self._standing}.status ELSE m.status END"}
        cases = [f"WHEN ({test}) IS NOT TRUE THEN {reasons.get(name, repr(name))}" for name, test in self._checks]
        return f"CASE {' '.join(cases)} END" if cases else "NULL::text"

    def passed_before(self, refusal: str) -> list[str]:
        names = ["entitlement", "scope", *(name for name, _ in self._checks)]
        return names[: names.index(refusal if refusal in names else "status")]

    def _rules(self, view: View) -> Iterator[Check]:
        standing = self._standing
        asked = {Status.SUPERSEDED: view.include_superseded, Status.INVALIDATED: view.include_invalidated}
        extra = [status for status, included in asked.items() if included]
        valid = f"(m.valid_from > %(valid_at)s OR {standing}.valid_to <= %(valid_at)s) IS NOT TRUE"
        in_its_time = f"{standing}.status = 'superseded' AND {standing}.valid_to IS NOT NULL AND {valid}"
        if view.known_at:
            yield "knownAt", "past.status IS NOT NULL"
        yield "status", f"m.deleted_at IS NULL AND ({self._status_in([*sorted(LIVE), *extra])} OR {in_its_time})"
        yield "held", f"{standing}.hold IS NULL"
        if not view.include_sensitive:
            yield "sensitive", "NOT m.sensitive"
        yield "expiry", "m.expires_at IS NULL OR m.expires_at > %(believed)s OR m.legal_hold"
        yield "validity", f"{valid} OR {self._status_in(extra)}" if extra and not view.valid_at else valid

    def _status_in(self, statuses: list[Status]) -> str:
        return f"{self._standing}.status IN ({', '.join(repr(status.value) for status in statuses)})"

    def _filters(self, wanted: Filter) -> Iterator[Check]:
        for name, test in _FILTERS.items():
            value = getattr(wanted, name)
            if value is not None and value is not False:
                bound = self._bind([str(item) for item in value] if isinstance(value, list) else value)
                yield f"filter.{to_camel(name)}", test.format(standing=self._standing, value=bound)
        if wanted.metadata:
            yield "filter.metadata", " AND ".join(self._compare(*entry) for entry in wanted.metadata.items())

    def _compare(self, key: str, comparison: Comparison) -> str:
        field = f"(m.metadata -> {self._bind(key)}::text)"
        return " AND ".join(
            _OPERATORS[name].format(field=field, value=f"{self._bind(dumps(getattr(comparison, name)))}::jsonb")
            for name in sorted(comparison.model_fields_set)
        )

    def _bind(self, value: object) -> str:
        name = f"filter_{len(self.parameters)}"
        self.parameters[name] = value
        return f"%({name})s"
