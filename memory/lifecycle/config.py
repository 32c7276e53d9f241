"""The `[memory.lifecycle]` section of `hypha.toml`."""

from typing import Annotated

from pydantic import Field

from hypha_infra.deployment import Section
from memory.rules.vocabulary import MemoryType

Days = Annotated[float, Field(gt=0, le=36_500)]


class Lifecycle(Section):
    interval_hours: float = Field(6, gt=0, le=24 * 365)
    # Unused for this long, a record of middling strength is dormant.
    dormant_days: Days = 180
    never_dormant: frozenset[MemoryType] = frozenset({MemoryType.GOVERNANCE, MemoryType.PROCEDURAL})
    # A type that is not named is kept for good.
    retention_days: dict[MemoryType, Days] = {}
    # How long an expired or failed record can still be looked at, or put under a legal hold.
    grace_days: Days = 7
    snapshot_days: Days = 90
    # The cosine from which two records are offered to a reviewer as one.
    near_duplicate: float = Field(0.9, gt=0, le=1)
