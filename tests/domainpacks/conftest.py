from types import SimpleNamespace

import pytest


@pytest.fixture
def deployed(settings):
    """A deployment with the connections `shop` (http) and `local` (python), and the model `small`."""
    connections = {"shop": SimpleNamespace(kind="http"), "local": SimpleNamespace(kind="python")}
    settings.HYPHA = settings.HYPHA.model_copy(update={"connections": connections, "models": {"small": None}})


@pytest.fixture
def folder(tmp_path):
    """Writes files, given by their relative paths, and returns the folder."""

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path

    return write
