"""A typed client for Hypha's REST API. It loads nothing of the server."""

from hypha_client.client import Hypha
from hypha_client.shapes import Approval, Event, Memory, Retrieval, Run, Session, Token, Words
from hypha_client.transport import HyphaError, Unreachable

__all__ = [
    "Approval",
    "Event",
    "Hypha",
    "HyphaError",
    "Memory",
    "Retrieval",
    "Run",
    "Session",
    "Token",
    "Unreachable",
    "Words",
]
