"""Dates as people and programs spell them. One that could mean two days is refused, never guessed."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import Literal
from unicodedata import normalize

from dateutil import parser  # type: ignore[import-untyped, unused-ignore]

from hypha_core.jsontext import Json

Order = Literal["dmy", "mdy"]

_NUMERIC = re.compile(r"(?<![\d:./-])(\d{1,2})[./-](\d{1,2})[./-]\d{4}(?!\d)")
_EPOCH = re.compile(r"(\d{9,10}(?:\.\d+)?)|(\d{12,13})")
# A part that the text leaves out is taken from the default, so it differs between these.
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 3, tzinfo=UTC))


def order_of(values: Iterable[Json]) -> Order | None:
    """A day above 12 shows which comes first, unless the file has both kinds."""
    found = [match for value in values if isinstance(value, str) and (match := _NUMERIC.search(value))]
    day_first, month_first = (any(int(match[place]) > 12 for match in found) for place in (1, 2))
    return None if day_first == month_first else "dmy" if day_first else "mdy"


def parse(value: Json, order: Order | None) -> datetime:
    """UTC unless it names an offset. Raises ValueError, with the cause."""
    text = normalize("NFKC", str(value)).strip()
    if epoch := _EPOCH.fullmatch(text):
        return datetime.fromtimestamp(float(epoch[1] or int(epoch[2]) / 1000), UTC)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    readings = _readings(text, order)
    if len(readings) > 1:
        days = " or ".join(f"{reading.day} {reading:%B %Y}" for reading in sorted(readings))
        raise ValueError(f"{text!r} could be {days}; write it as YYYY-MM-DD, or give the date order (dmy or mdy)")
    return readings.pop()


def _readings(text: str, order: Order | None) -> set[datetime]:
    day_first = [order == "dmy"] if order else [True, False]
    # In `GMT+2` the library reads the sign as POSIX does, the other way round from people.
    spelt = re.sub(r"(?:GMT|UTC)(?=[+-]\d)", "", text)
    with suppress(ValueError, OverflowError):
        if len(text) < 64 and re.search(r"(?<![\d+])\d{4}(?!\d)", text):
            choices = day_first if _NUMERIC.search(text) else [False]
            read = [{parser.parse(spelt, default=d, dayfirst=c, tzinfos=_zone) for d in _DEFAULTS} for c in choices]
            if all(len(each) == 1 for each in read):
                return set().union(*read)
    raise ValueError(
        f"{text[:64]!r} is not a whole date with a four-digit year; write it as 2026-03-14 or 2026-03-14T09:30+01:00"
    )


def _zone(name: str | None, offset: int | None) -> int:
    """An abbreviation such as IST or CST names several zones."""
    if name and offset is None:
        raise ValueError(name)
    return offset or 0
