import pytest

from tests.memory.store import Store
from tests.runs.remembering import mind

__all__ = ["mind"]


@pytest.fixture
def store(api):
    return Store(api)
