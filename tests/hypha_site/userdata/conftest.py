import pytest

from tests.memory.store import Store


@pytest.fixture
def store(api):
    return Store(api)
