"""Masks for what must not be stored or passed on: known secrets, declared paths and card numbers."""

import re
from collections.abc import Callable, Iterable, Sequence

from hypha_core.jsontext import Json

MASK = "[redacted]"

# Not \b: there is no word boundary between a digit and a Japanese character.
_CARD = re.compile(r"(?<![0-9A-Za-z])[2-6]\d{3}(?:\d{9,15}|([ -])\d{4}\1\d{4}\1\d{4}|([ -])\d{6}\2\d{4,5})(?!\d)")


def map_text(value: Json, change: Callable[[str], str]) -> Json:
    """Apply `change` to every string in a JSON value, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {change(key): map_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change) for item in value]
    return value


def mask_secrets(value: Json, secrets: Iterable[str]) -> Json:
    # Longest first, or a secret that contains another would be left half visible.
    ordered = sorted(filter(None, secrets), key=len, reverse=True)

    def mask(text: str) -> str:
        for secret in ordered:
            text = text.replace(secret, MASK)
        return text

    return map_text(value, mask) if ordered else value


def mask_path(value: Json, path: Sequence[str]) -> Json:
    """Mask what a path of keys leads to. `*` is any key, and a list on the way stands for each of its items."""
    if not path:
        return MASK
    if isinstance(value, list):
        return [mask_path(item, path[1:] if path[0] == "*" else path) for item in value]
    if isinstance(value, dict):
        return {key: mask_path(item, path[1:]) if path[0] in ("*", key) else item for key, item in value.items()}
    return value


def mask_cards(text: str) -> str:
    return _CARD.sub(lambda match: MASK if _passes_luhn(match[0]) else match[0], text)


def mask_all(value: Json, secrets: Iterable[str]) -> Json:
    """Secrets and cards, wherever they stand. A card may also have come as a number."""

    def cards(part: Json) -> Json:
        if isinstance(part, dict):
            return {mask_cards(key): cards(item) for key, item in part.items()}
        if isinstance(part, list):
            return [cards(item) for item in part]
        if isinstance(part, int):
            return MASK if 0 < part < 10**19 and mask_cards(str(part)) == MASK else part
        return mask_cards(part) if isinstance(part, str) else part

    return cards(mask_secrets(value, secrets))


def _passes_luhn(number: str) -> bool:
    digits = [int(character) for character in reversed(number) if character.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0
