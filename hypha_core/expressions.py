"""CEL expressions: the guards, rules and computed arguments of a pack."""

from collections.abc import Mapping
from functools import lru_cache

import cel

from hypha_core.jsontext import Json, clean

Facts = Mapping[str, Json]


class ExpressionError(Exception):
    pass


@lru_cache(maxsize=4096)
def _program(source: str) -> tuple[cel.Program, tuple[str, ...]]:
    program = cel.compile(source)
    return program, tuple(program.variables())


def evaluate(source: str, facts: Facts) -> Json:
    try:
        program, variables = _program(source)
        # Every fact that is passed gets converted, so pass only those that are read.
        return clean(program.execute({name: facts[name] for name in variables if name in facts}))
    except Exception as error:
        raise ExpressionError(f"`{source}` cannot be evaluated: {error}") from None


def holds(source: str, facts: Facts) -> bool | None:
    """None when the expression cannot be evaluated, or gives something other than true or false."""
    try:
        value = evaluate(source, facts)
    except ExpressionError:
        return None
    return value if isinstance(value, bool) else None
