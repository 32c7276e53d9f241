"""The `[retention]` section of `hypha.toml`."""

from pydantic import Field

from hypha_infra.deployment import Section


class Retention(Section):
    # None keeps events for good.
    event_days: int | None = Field(None, ge=1, le=36_500)
