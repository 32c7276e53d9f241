"""Token counts without a tokenizer, since each model has its own and a budget must hold for all of them."""


def tokens_in(text: str) -> int:
    """On the high side for prose, and about right for JSON, digits and Chinese."""
    return (len(text) if text.isascii() else len(text.encode())) // 3 + 1


def shortened(text: str, tokens: int) -> str:
    return text.encode()[: max(3 * tokens - 3, 0)].decode(errors="ignore")
