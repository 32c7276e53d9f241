"""JSON Schema validators whose cost is bounded, whatever the value. The library's own can take for ever."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import attrs
import regex
from jsonschema import ValidationError
from jsonschema.validators import extend
from pydantic_core import SchemaError, SchemaValidator, core_schema

from hypha_core.jsontext import Json

MAX_STEPS = 100_000
# A pattern with look-around or back-references gets a short try and then a long one: their seconds and steps.
BACKTRACKING_TRIES = ((0.002, 100), (0.25, 20_000))


class TooCostly(Exception):
    pass


@dataclass
class Allowance:
    steps: int = MAX_STEPS

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise TooCostly(f"checking it against its schema takes more than {MAX_STEPS:,} steps")


allowance: ContextVar[Allowance] = ContextVar("allowance")
Errors = Iterator[ValidationError]


@cache
def metered(dialect: Any) -> Any:
    """Set `allowance` before each use. Raises TooCostly."""

    def additional_properties(validator: Any, additional: Json, value: Json, schema: Json) -> Errors:
        if (patterns := schema.get("patternProperties")) and isinstance(value, dict):
            matched = [key for key in value if any(_finder(pattern)(key) for pattern in patterns)]
            schema = {"properties": {*schema.get("properties", ()), *matched}}
        yield from dialect.VALIDATORS["additionalProperties"](validator, additional, value, schema)

    keywords = {"pattern": _pattern, "patternProperties": _pattern_properties, "uniqueItems": _unique_items}
    bounded = extend(dialect, {**keywords, "additionalProperties": additional_properties})  # type: ignore[no-untyped-call]
    bounded.evolve = _step
    return bounded


def _step(validator: Any, **changes: Any) -> Any:
    """Each subschema is entered through here. The library would go back to its own class at a `$schema`."""
    allowance.get().spend(1)
    return attrs.evolve(validator, **changes)


@lru_cache(maxsize=1024)
def _finder(pattern: str) -> Callable[[str], bool]:
    """Rust's engine takes linear time, and so gives the same answer at every replay."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex")).isinstance_python
    except SchemaError:
        return lambda text: _backtrack(pattern, text)


def _backtrack(pattern: str, text: str) -> bool:
    for seconds, steps in BACKTRACKING_TRIES:
        allowance.get().spend(steps)
        with suppress(TimeoutError):
            return bool(regex.search(pattern, text, timeout=seconds, concurrent=False))
    raise TooCostly(f"matching it against {pattern!r} takes too long")


def _pattern(validator: Any, pattern: str, value: Json, schema: Json) -> Errors:
    if isinstance(value, str) and not _finder(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, patterns: dict[str, Json], value: Json, schema: Json) -> Errors:
    for pattern, subschema in patterns.items() if isinstance(value, dict) else ():
        for key in filter(_finder(pattern), value):
            yield from validator.descend(value[key], subschema, path=key, schema_path=pattern)


def _unique_items(validator: Any, unique: bool, value: Json, schema: Json) -> Errors:
    """The library compares every pair of objects."""
    if unique and isinstance(value, list) and len(set(map(_identity, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _identity(value: Json) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    # As text, since numbers can be chosen to share a hash. 1 equals 1.0, and not true.
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)
