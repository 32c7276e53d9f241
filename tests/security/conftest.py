import asyncio

import pytest


@pytest.fixture
def on_the_loop(monkeypatch):
    """Runs a coroutine that calls the ASGI application, and forgets the tasks that it kept on that loop."""
    from hypha_site.interfaces import mcp_route
    from runs.waiting import settlements

    monkeypatch.setattr(settlements, "listener", None)
    yield asyncio.run
    mcp_route._loading.cache_clear()
