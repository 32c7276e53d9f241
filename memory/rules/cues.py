"""What a query says about who spoke and when, and what a text says about itself. The phrases are English."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from memory.rules.text import fold

Window = tuple[datetime, datetime]

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = [name[:3] for name in _MONTH_NAMES.split()]
_MONTH = rf"(?P<month>{'|'.join([*_MONTH_NAMES.split(), 'sept', *_MONTHS])})\b\.?"
_DAY = r"(?P<day>\d{1,2})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>(?:19|20)\d\d)\b"
_DATES = [
    re.compile(rf"\b{pattern}")
    for pattern in (
        rf"{_YEAR}-(?P<month>\d\d)-{_DAY}",
        rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"(?:in|during|of) {_MONTH}",
        rf"(?:in|during) {_YEAR}",
    )
]
# How many days back each phrase begins and ends, from the end of today.
_RECENT = {"today": (1, 0), "yesterday": (2, 1), "this week": (7, 0), "last week": (14, 1), "last month": (62, 1)}
_RECENT_PHRASE = re.compile(rf"\b(?:{'|'.join(_RECENT)})\b(?! of| before)")
_ASKS_WHEN = re.compile(r"^when\b|\bhow long\b|\b(?:what|which) (?:date|day|month|year|time)\b")
_FIRST_PERSON = re.compile(r"\b(?:i|my)\b")
_TIME_PHRASE = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|recently|(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:19|20)\d\d"
    r"|(?:last|next|this|past) (?:night|week|weekend|month|year|spring|summer|autumn|fall|winter|mon|tues?|wed|fri|sat)"
    rf"|(?:days|weeks|months|years)|{_MONTH_NAMES.replace(' may', '').replace(' ', '|')})\b"
)


@dataclass(frozen=True, slots=True)
class Cues:
    # The query without the speakers' names, which would outweigh its subject in a vector.
    topic: str
    speakers: frozenset[str]
    first_person: bool
    asks_when: bool
    window: Window | None


def read(query: str, speakers: Iterable[str], now: datetime) -> Cues:
    folded = topic = fold(query)
    named = {}
    for speaker in speakers:
        name = rf"\b{re.escape(speaker)}\b(?:['’]s)?"
        if speaker in folded and (mention := re.search(name, folded)):
            named[speaker] = mention.start()
            query = topic = re.sub(name, "", query, flags=re.IGNORECASE)
    return Cues(
        topic=" ".join(query.split()) if re.search(r"\w", topic) else folded,
        speakers=frozenset(named),
        first_person=bool(_FIRST_PERSON.search(folded)),
        asks_when=bool(_ASKS_WHEN.search(folded)),
        window=next(_windows(folded, now), None),
    )


def asks(text: str) -> bool:
    """Whether the text ends on a question, or near one."""
    return any(mark in text[-200:] for mark in "?？؟")


def mentions_time(text: str) -> bool:
    return bool(_TIME_PHRASE.search(text[:2000].lower()))


def _windows(query: str, now: datetime) -> Iterator[Window]:
    for date in filter(None, (pattern.search(query) for pattern in _DATES)):
        with suppress(ValueError, OverflowError):  # There is no 31 June.
            window = _span(date.groupdict(), now.year)
            yield window if window[0] <= now else _span(date.groupdict(), now.year - 1)
    if phrase := _RECENT_PHRASE.search(query):
        with suppress(OverflowError):
            midnight = now.replace(hour=0, minute=0, second=0, microsecond=0) + timedelta(days=1)
            first, last = _RECENT[phrase[0]]
            yield midnight - timedelta(days=first), midnight - timedelta(days=last)


def _span(date: dict[str, str], likely_year: int) -> Window:
    year, name = int(date.get("year") or likely_year), date.get("month")
    if name is None:
        return datetime(year, 1, 1, tzinfo=UTC), datetime(year + 1, 1, 1, tzinfo=UTC)
    month = int(name) if name.isdigit() else _MONTHS.index(name[:3]) + 1
    start = datetime(year, month, int(date.get("day") or 1), tzinfo=UTC)
    return start, start + timedelta(days=1) if "day" in date else (start + timedelta(days=31)).replace(day=1)
