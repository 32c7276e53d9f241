from pydantic import PositiveInt

from hypha_infra.deployment import Section


class RateLimits(Section):
    """Requests a second, for each key."""

    key: PositiveInt = 2000
    user: PositiveInt = 50
