"""The connections that the providers' and MCP's SDKs send through."""

import httpx2

from hypha_infra.addresses import proxy_for
from runs.adapters.network import IDLE_SECONDS


def pooled(url: str) -> httpx2.AsyncHTTPTransport:
    """No call waits for another's connection."""
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=None, keepalive_expiry=IDLE_SECONDS)
    return httpx2.AsyncHTTPTransport(limits=limits, proxy=proxy_for(url))
