"""Validation errors as sentences that name the place, the cause and the nearest valid name."""

from collections.abc import Iterable
from difflib import get_close_matches

from pydantic import ValidationError
from pydantic_core import ErrorDetails


def nearest(name: str, known: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing."""
    matches = get_close_matches(name, list(known), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""


def place(location: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip(".")


def cause(error: ErrorDetails) -> str:
    message = {"extra_forbidden": "unknown name", "missing": "required"}.get(error["type"], error["msg"])
    return message.removeprefix("Value error, ").rstrip(".")


def explain(error: ValidationError) -> str:
    """The first few faults, on one line."""
    faults = [": ".join(filter(None, (place(detail["loc"]), cause(detail)))) for detail in error.errors()[:5]]
    return "; ".join(faults) + "."
