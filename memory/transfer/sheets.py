"""Memories as CSV, for spreadsheets."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from datetime import datetime

from hypha_core.jsontext import Json, as_text

SCOPE = ("userId", "workspaceId", "projectId", "sessionId", "runId", "agentId", "domainPackId")
SOURCE = ("sourceId", "position", "speaker")
DATES = ("occurredAt", "validFrom", "validTo", "expiresAt", "createdAt")
SCORES = ("confidence", "importance", "strength", "salience")
FLAGS = ("held", "sensitive", "humanVerified")
COLUMNS = (
    *("id", "content", "contentJson", "type", "status", "canonicalKey", "tags", "metadata", "visibility"),
    *(*SCOPE, *DATES, *SCORES, *FLAGS, "sourceType", *SOURCE),
)

# A spreadsheet that expects another separator starts a cell after a semicolon, a tab or a line's end as well.
_CELL_START = r"(\A|[;\t\r\n])"
# Apostrophes that were already there get one more, so that reading takes away exactly what writing added.
_FORMULA = r"""(?=['" \u00a0]*[-=+@\t\r＝＋－＠])"""
_BARE, _GUARDED = re.compile(_CELL_START + _FORMULA), re.compile(_CELL_START + "'" + _FORMULA)


def guard(cell: str) -> str:
    return _BARE.sub(r"\1'", cell)


def unguard(cell: str) -> str:
    return _GUARDED.sub(r"\1", cell) if "'" in cell else cell


def write(records: Iterable[Json]) -> Iterator[bytes]:
    # Without the byte order mark, Excel takes UTF-8 for the system's own encoding.
    yield ",".join(COLUMNS).encode("utf-8-sig") + b"\r\n"
    for record in records:
        flat = record | record["scope"] | record["source"] | {"type": record["type"]}
        flat["sourceType"] = record["source"]["type"]
        if not isinstance(record["content"], str):
            flat["contentJson"] = flat.pop("content")
        line = io.StringIO()
        csv.writer(line).writerow(_cell(flat.get(name)) for name in COLUMNS)
        yield line.getvalue().encode()


def _cell(value: Json) -> str:
    if value is None:
        return ""
    return value.isoformat() if isinstance(value, datetime) else guard(as_text(value))
