"""The `[traces]` and `[logs]` sections of `hypha.toml`."""

from typing import Literal

from hypha_infra.addresses import Url, WithHeaders
from hypha_infra.deployment import Section


class Traces(WithHeaders):
    # A collector of OTLP over HTTP, with or without the path /v1/traces.
    endpoint: Url
    service_name: str = "hypha"


class Logs(Section):
    format: Literal["text", "json"] = "text"
