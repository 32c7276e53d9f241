"""JSON Schemas and business rules, applied to values."""

from collections.abc import Iterable
from itertools import islice

from jsonschema import Draft202012Validator
from jsonschema.validators import validator_for
from referencing import Registry

from domainpacks import metering
from domainpacks.spec import Condition
from hypha_core.expressions import Facts, holds
from hypha_core.faults import place
from hypha_core.jsontext import Json


class Contract:
    def __init__(self, schema: dict[str, Json]) -> None:
        # With an empty registry, a `$ref` is never fetched.
        self._validator = metering.metered(validator_for(schema, Draft202012Validator))(schema, registry=Registry())

    def faults(self, value: Json) -> list[str]:
        metering.allowance.set(metering.Allowance())
        try:
            errors = list(islice(self._validator.iter_errors(value), 5))
        except metering.TooCostly as excess:
            return [str(excess)]
        except OverflowError:
            return ["a number in it is too large to check"]
        return [": ".join(filter(None, (place(error.absolute_path), _brief(error.message)))) for error in errors]


def unmet(conditions: Iterable[Condition], facts: Facts) -> list[str]:
    """A condition that cannot be evaluated is not met."""
    return [condition.message for condition in conditions if not holds(condition.that, facts)]


def _brief(message: str) -> str:
    """A message starts with the value, which may be long, and ends with the cause."""
    return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"
