"""The sections of `hypha.toml`."""

from access.config import RateLimits
from hypha_infra.deployment import Section


class Deployment(Section):
    rate_limits: RateLimits = RateLimits()
