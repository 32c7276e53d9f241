"""What a file may call a memory's fields."""

import re
from difflib import get_close_matches
from functools import lru_cache
from unicodedata import normalize

from memory.records import Record
from memory.transfer.sheets import COLUMNS


def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", normalize("NFKC", name)).casefold()


_OURS = [*COLUMNS, "tenantId", *(str(field.alias) for field in Record.model_fields.values())]
_MEM0S = ["memory", "hash", "score", "updatedAt", "expirationDate", "categories"]
_KNOWN = {plain(name): name for name in (*_OURS, *_MEM0S)} | {
    "memory": "content",
    "text": "content",
    "user": "userId",
    "key": "canonicalKey",
    "date": "occurredAt",
    "timestamp": "occurredAt",
    "categories": "tags",
    "actorid": "speaker",
}


@lru_cache(maxsize=1000)
def known(name: str) -> str | None:
    """Whatever its case, spaces and underscores."""
    return _KNOWN.get(plain(name))


@lru_cache(maxsize=1000)
def misspelt(name: str) -> str | None:
    """The field that an unknown name is very likely meant for."""
    return next((_KNOWN[close] for close in get_close_matches(plain(name), _KNOWN, n=1, cutoff=0.87)), None)


def is_mem0s(fields: dict[str, object]) -> bool:
    return "memory" in fields
