import re
from typing import Annotated

from pydantic import AfterValidator, PositiveInt

from hypha_infra.deployment import Section


class RateLimits(Section):
    """Requests a second, for each key."""

    key: PositiveInt = 2000
    user: PositiveInt = 50


def _as_browsers_send_it(origin: str) -> str:
    origin = origin.strip().lower().rstrip("/")
    if not re.fullmatch(r"[a-z][a-z0-9+.-]*://([a-z0-9.-]+|\[[0-9a-f:]+\])(:\d{1,5})?", origin):
        raise ValueError("must be a scheme and a host with no path or wildcard, such as https://shop.example.com")
    return origin.removesuffix(":443" if origin.startswith("https:") else ":80")


class Cors(Section):
    """The sites whose pages may call the API."""

    origins: list[Annotated[str, AfterValidator(_as_browsers_send_it)]] = []
