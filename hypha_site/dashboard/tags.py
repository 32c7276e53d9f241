"""How values look on a page."""

import json
from datetime import UTC, datetime
from typing import Any

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString, mark_safe
from markdown_it import MarkdownIt

from access.principals import Principal, Right
from hypha_core.jsontext import Json, as_text
from hypha_site.dashboard import navigation

register = template.Library()
register.filter(navigation.places)
register.filter(navigation.open_approvals)
register.filter("text", as_text)

LONGEST_MARKDOWN = 50_000
TONES = {
    "good": "completed allow done approve happened active indexed up verified passed closed added",
    "warn": "hold waiting review pending asked held disputed Quarantined HumanReview dormant changed",
    "bad": "failed deny refused reject expired invalidated down open drifted unknown removed",
    "busy": "running sent",
}
_BLANKS = {"string": "", "number": 0, "integer": 0, "boolean": False, "array": [], "object": {}}
_TONE_OF = {word: tone for tone, words in TONES.items() for word in words.split()}

# Raw HTML stays text, and an image becomes a link, so that showing a reply fetches nothing.
_markdown = MarkdownIt("js-default", {"html": False, "breaks": True}).disable("image")
for _cell in ("th_open", "td_open"):
    # A column's alignment would be an inline style, which the content policy refuses.
    _markdown.add_render_rule(_cell, lambda _, tokens, at, *rest: f"<{tokens[at].tag}>")


@register.filter
def markdown(value: Json) -> SafeString:
    if not isinstance(value, str) or len(value) > LONGEST_MARKDOWN:
        return code(value)
    return SafeString(_markdown.render(value))


@register.filter
def pretty(value: Json) -> str:
    return value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)


@register.filter
def code(value: Json) -> SafeString:
    return format_html('<pre tabindex="0">{}</pre>', pretty(value))


@register.filter
def brief(value: Json, length: int = 140) -> str:
    text = as_text(value)
    return text if len(text) <= length else text[:length] + "…"


@register.filter
def outline(schema: Json) -> str:
    return json.dumps(_outline(schema), ensure_ascii=False)


def _outline(schema: Json) -> Json:
    """A value of the schema's shape, to type over."""
    if not isinstance(schema, dict):
        return None
    if offered := schema.get("examples") or schema.get("enum"):
        return offered[0]
    if "properties" in schema:
        return {name: _outline(part) for name, part in schema["properties"].items()}
    return _BLANKS.get(str(schema.get("type")))


@register.filter
def when(moment: datetime | str | None, style: str = "ago") -> str:
    """The browser rewrites it in the reader's own time zone, as `ago`, `left`, `clock`, `day` or `full`."""
    if not moment:
        return "—"
    moment = (datetime.fromisoformat(moment) if isinstance(moment, str) else moment).astimezone(UTC)
    stamp = moment.isoformat(timespec="milliseconds")
    return format_html('<time datetime="{}" data-style="{}">{} UTC</time>', stamp, style, stamp[:16].replace("T", " "))


@register.filter
def duration(seconds: float | None) -> str:
    if seconds is None:
        return "—"
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60), ("s", 1)):
        if seconds >= size:
            return f"{seconds / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{seconds * 1000:.0f} ms"


@register.filter
def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:,.2f}" if cost >= 0.1 or not cost else f"${cost:.4f}"


@register.filter
def number(count: float) -> str:
    return f"{count / 1e6:,.1f}M" if count >= 1e6 else f"{count:,.0f}"


@register.filter
def short(id: object) -> str:
    """Ids begin with their time, so it is the end that tells them apart."""
    return str(id)[-8:]


@register.filter
def words(name: object) -> str:
    return str(name).replace("_", " ")


@register.filter
def who(actor: str | None) -> str:
    return (actor or "—").removeprefix("person:")


@register.filter
def tone(word: object) -> str:
    return _TONE_OF.get(str(word), "plain")


@register.filter
def badge(word: object) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', tone(word), words(word))


@register.filter
def may(principal: Principal, right: str) -> bool:
    return principal.may(Right[right])


@register.simple_tag
def icon(name: str) -> SafeString:
    return format_html('<span class="icon" data-icon="{}" aria-hidden="true"></span>', name)


@register.simple_tag
def current(here: Any, there: Any) -> SafeString:
    return mark_safe('aria-current="page"' if here == there else "")


@register.simple_tag(takes_context=True)
def here(context: template.Context, address: str) -> SafeString:
    """Marks the section that the page lies under."""
    return current(context["request"].path.split("/")[1], address.split("/")[1])
