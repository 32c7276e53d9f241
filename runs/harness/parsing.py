"""Reads JSON as models write it: fenced, or after their reasoning. Nothing half-parsed gets through."""

import re

from hypha_core import jsontext

_REASONING = re.compile(r"\s*<(think|thinking|reasoning)>.*?</\1>", re.DOTALL)


def without_reasoning(text: str) -> str:
    reasoning = _REASONING.match(text)
    return text[reasoning.end() :].lstrip() if reasoning else text


def json_in(text: str) -> jsontext.Json:
    """Raises ValueError unless the text is one JSON value, or has exactly one fenced block that is."""
    text = without_reasoning(text).strip()
    try:
        return jsontext.loads(text)
    except ValueError:
        if text.count("```") < 2:
            raise
    block = text[text.index("```") + 3 : text.rindex("```")]
    return jsontext.loads(block[4:] if block[:4].lower() == "json" else block)


def arguments_in(written: jsontext.Json) -> jsontext.Json:
    """The parsed arguments of a call, or the text as it was if it holds none."""
    try:
        if not isinstance(written, str):
            return {} if written is None else jsontext.clean(written)
        return json_in(written) if written.strip() else {}
    except ValueError:
        return jsontext.clean_text(str(written))
