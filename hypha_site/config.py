"""The sections of `hypha.toml`."""

from pydantic import Field

from access.config import Cors, RateLimits
from hypha_infra.deployment import Section
from memory.config import Memory
from runs.config import Connections, Models, Workers


class Deployment(Section):
    models: Models = Field({}, validate_default=True)
    connections: Connections = Field({}, validate_default=True)
    memory: Memory = Memory()
    workers: Workers = Workers()
    rate_limits: RateLimits = RateLimits()
    cors: Cors = Cors()
