from runs.models.cases import SavedCase
from runs.models.controls import Circuit, Schedule, ToolSwitch
from runs.models.pins import ToolPin
from runs.models.records import Approval, Artifact, Event, Run, Session

__all__ = [
    "Approval",
    "Artifact",
    "Circuit",
    "Event",
    "Run",
    "SavedCase",
    "Schedule",
    "Session",
    "ToolPin",
    "ToolSwitch",
]
