from runs.models.caches import CacheEntry
from runs.models.cases import SavedCase
from runs.models.controls import Circuit, Schedule, ToolSwitch
from runs.models.pins import ToolPin
from runs.models.records import Approval, Artifact, Event, MemoryLink, Run, Session

__all__ = [
    "Approval",
    "Artifact",
    "CacheEntry",
    "Circuit",
    "Event",
    "MemoryLink",
    "Run",
    "SavedCase",
    "Schedule",
    "Session",
    "ToolPin",
    "ToolSwitch",
]
