"""JSON as Hypha stores and hashes it: compact text that PostgreSQL accepts, with every integer intact."""

import hashlib
import json
import math
import re
from typing import Any

import msgspec

Json = Any
MAX_DEPTH = 64

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_TOO_DEEP = f"JSON may be nested at most {MAX_DEPTH} levels deep."


def clean_text(text: str) -> str:
    """Replace NUL and half surrogate pairs, which PostgreSQL refuses."""
    return text if text.isascii() and "\x00" not in text else _UNSTORABLE.sub("\ufffd", text)


def clean(value: object, depth: int = 0) -> Json:
    """Make any value storable, keys included. What JSON has no form for, such as NaN or a date, becomes text."""
    if isinstance(value, str):
        return clean_text(value)
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if depth >= MAX_DEPTH:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict):
        return {clean_text(str(key)): clean(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [clean(item, depth + 1) for item in value]
    return clean_text(str(value))


def loads(text: str | bytes) -> Json:
    """Parse and clean JSON from outside. Raises ValueError, with the cause."""
    try:
        return clean(json.loads(text))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None


def dumps(value: Json) -> str:
    """Compact text with keys in their given order, so that a reader sees what the writer saw."""
    return msgspec.json.encode(value).decode()


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else dumps(value)


def canonical(value: Json) -> bytes:
    """The same bytes for equal values, whatever the order of their keys."""
    return msgspec.json.encode(value, order="sorted")


def content_hash(value: Json) -> str:
    return "sha256:" + hashlib.sha256(canonical(value)).hexdigest()
