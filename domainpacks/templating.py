"""Prompt templates. What they are given stays text: it is never rendered again."""

from functools import lru_cache

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import ImmutableSandboxedEnvironment

from hypha_core.expressions import Facts
from hypha_core.jsontext import as_text, clean_text

SANDBOX = ImmutableSandboxedEnvironment(
    undefined=StrictUndefined, finalize=lambda value: as_text(value) if isinstance(value, dict | list) else value
)


class TemplateError(Exception):
    pass


@lru_cache(maxsize=1024)
def _template(source: str) -> Template:
    return SANDBOX.from_string(source)


def render(source: str, facts: Facts) -> str:
    try:
        return clean_text(_template(source).render(facts))
    except Exception as error:
        raise TemplateError(f"The template cannot be rendered: {error}") from None
