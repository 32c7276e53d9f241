from memory.models.queue import Lane, QueueItem, QueueTally, Step, Upkeep
from memory.models.records import (
    AuditEntry,
    Conflict,
    IndexJob,
    ManagedMemory,
    Posting,
    Scope,
    Snapshot,
    Space,
    Tombstone,
    Vector,
    WorkingValue,
)

__all__ = [
    "AuditEntry",
    "Conflict",
    "IndexJob",
    "Lane",
    "ManagedMemory",
    "Posting",
    "QueueItem",
    "QueueTally",
    "Scope",
    "Snapshot",
    "Space",
    "Step",
    "Tombstone",
    "Upkeep",
    "Vector",
    "WorkingValue",
]
