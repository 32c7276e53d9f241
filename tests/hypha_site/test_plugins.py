"""The examples of docs/plugins.md, as another package would install them."""

import tomllib

import pytest
from pydantic import ValidationError

from memory.sources import mirroring
from tests.examples import LOOK_ALIKES, examples
from tests.memory.store import Store
from tests.outside import deployment_of
from tests.runs.adapters.loopback import effect


def example(language, word):
    (found,) = [text for text in examples("plugins.md", language) if word in text]
    return found


@pytest.fixture
def install_package(tmp_path, monkeypatch):
    def install(name):
        """What an installer leaves in site-packages."""
        (metadata := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        groups = tomllib.loads(example("toml", f"{name}:"))["project"]["entry-points"]
        lines = [f"[{group}]\n{key} = {value}\n" for group in groups for key, value in groups[group].items()]
        (metadata / "entry_points.txt").write_text("".join(lines))
        (tmp_path / f"{name}.py").write_text(example("python", f"# {name}.py"))
        monkeypatch.syspath_prepend(tmp_path)

    return install


def test_another_package_adds_a_kind_of_connection(install_package):
    table = example("toml", 'kind = "shout"')
    with pytest.raises(ValidationError, match="kind must be one of http, mcp, python"):
        deployment_of(table)
    install_package("hypha_shout")
    loud = deployment_of(table).connections["loud"]
    assert loud.start(effect("say", {"text": "hello"})).result(30) == "HELLO!!!"
    assert loud.check().result(30) == "A connection of kind shout has no check."


def test_another_package_adds_an_embedder_and_a_memory_source(install_package, api, settings, tmp_path):
    tables = example("toml", "[memory.embedder]").replace("/var/lib", str(tmp_path))
    with pytest.raises(ValidationError, match="provider must be one of hindsight, mem0"):
        deployment_of(tables)
    install_package("hypha_toys")
    settings.HYPHA = deployment_of(tables)
    store = Store(api)
    records = {user: store.add("Sleeps upstairs", {"userId": user}) for user in LOOK_ALIKES}
    mirroring.drain("files")
    for user, record in records.items():
        (hit,) = store.retrieve("stairs", {"userId": user})["results"]
        assert (hit["memory"]["id"], hit["components"]["external"]) == (record, 0.5)
        assert hit["components"]["cosine"] == pytest.approx(0.537, abs=0.01)
