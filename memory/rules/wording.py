"""Compares two texts word by word: whether they say the same, and where they differ."""

import re
from difflib import SequenceMatcher
from typing import NamedTuple

# A capital A within a sentence is a name: vitamin A, plan A.
_FILLER = re.compile(r"(?:^A|(?<!\S)(?:a|[Aa]n|[Tt]he))\s+(?=\w)|,(?=\s)|[.!]+$")
_PIECE = re.compile(r"\w+|\s+|.", re.DOTALL)
# Comparing takes quadratic time at worst.
MAX_COMPARED = 2000


class Span(NamedTuple):
    text: str
    marked: bool


def gist(text: str) -> str:
    """Equal for texts that have the same words in the same order, but for English articles and commas."""
    return " ".join(_FILLER.sub("", text.strip()).casefold().split())


def difference(text: str, other: str) -> list[Span]:
    """The whole of `text`, with what `other` lacks marked."""
    mine, theirs = _PIECE.findall(text[:MAX_COMPARED]), _PIECE.findall(other[:MAX_COMPARED])
    matcher = SequenceMatcher(str.isspace, list(map(str.casefold, mine)), list(map(str.casefold, theirs)), False)
    spans = [Span("".join(mine[start:end]), tag != "equal") for tag, start, end, *_ in matcher.get_opcodes()]
    return [span for span in (*spans, Span(text[MAX_COMPARED:], False)) if span.text]


def around(quote: str, passage: str, context: int) -> list[Span]:
    """The quote, marked, with this many characters of the passage on each side. Case and spacing may differ."""
    found = re.search(r"\s+".join(map(re.escape, quote.split())), passage, re.IGNORECASE)
    start, end = found.span() if found else (0, 0)
    before = ("…" if start > context else "") + passage[max(0, start - context) : start]
    after = passage[end : end + context] + ("…" if len(passage) > end + context else "")
    return [span for span in (Span(before, False), Span(passage[start:end], True), Span(after, False)) if span.text]
