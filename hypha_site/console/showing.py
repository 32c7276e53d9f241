"""Everything that these commands print. Users' and models' text could otherwise steer the terminal."""

import json
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any

import msgspec

# C0 and C1 controls but for tab and newline, and the marks that reorder text.
_STEERING = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
Columns = Mapping[str, Callable[[Any], object]]


def harmless(text: str) -> str:
    return _STEERING.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def write(text: str) -> None:
    sys.stdout.write(harmless(text))
    sys.stdout.flush()


def remark(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def as_json(value: object, indent: int | None = 2) -> None:
    write(json.dumps(msgspec.to_builtins(value), indent=indent) + "\n")


def words(value: object) -> str:
    if isinstance(value, datetime):
        return value.astimezone().strftime("%Y-%m-%d %H:%M:%S")
    if value is None or isinstance(value, str):
        return value or ""
    return msgspec.json.encode(value).decode()


def line(value: object, limit: int | None = None) -> str:
    """On one line, so that a value cannot pass for another row."""
    text = re.sub(r"[\n\t]+", " ", harmless(words(value)[: limit and limit + 1]))
    return text if limit is None or len(text) <= limit else text[: limit - 1] + "…"


def table(rows: Iterable[Any], columns: Columns, *, json: bool, limit: int | None = 100) -> None:
    if json:
        as_json(list(rows))
        return
    cells = [list(columns), *([line(pick(row), limit) for pick in columns.values()] for row in rows)]
    if len(cells) == 1:
        remark("There are none.")
        return
    widths = [max(_width(row[at]) for row in cells) for at in range(len(columns) - 1)]
    padded = (
        [*(cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=False)), row[-1]]
        for row in cells
    )
    write("".join("  ".join(row).rstrip() + "\n" for row in padded))


def record(shape: msgspec.Struct, *, json: bool) -> None:
    """Nothing is cut short here: this is where a person reads what they approve."""
    if json:
        as_json(shape)
        return
    fields = {name: value for name, value in msgspec.structs.asdict(shape).items() if value not in (None, [], {})}
    width = max(map(len, fields)) + 2
    for name, value in fields.items():
        write(name.replace("_", " ").ljust(width) + words(value).replace("\n", "\n" + " " * width) + "\n")


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(sign) else 1 + (unicodedata.east_asian_width(sign) in "WF") for sign in text)
