import pytest
from django.core.management import call_command

from hypha_infra.deployment import SECRETS
from hypha_site import storage
from hypha_site.home import StartError
from memory.embedders.openai import OpenAICompatible
from runs.adapters.http import HttpConnection
from runs.adapters.llm import CompatibleModel
from tests.world import ok

URL = "http://127.0.0.1:9/v1"
FACT = {"scope": {"userId": "c_7"}, "content": "Owns a boat"}
READERS = {
    "model": lambda: CompatibleModel(provider="openai-compatible", model="m", base_url=URL, api_key_env="KEY"),
    "embedder": lambda: OpenAICompatible(provider="openai-compatible", model="m", base_url=URL, api_key_env="KEY"),
    "connection": lambda: HttpConnection(kind="http", url=URL, api_key_env="KEY"),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("key", ["ollama", "EMPTY", "x", "sk-no-key-required", "sk-0123456789abcdefghij"])
def test_a_placeholder_for_a_model_is_not_masked_and_every_other_key_is(api, monkeypatch, request, reader, key):
    request.addfinalizer(lambda: SECRETS.discard(key))
    monkeypatch.setenv("KEY", key)
    READERS[reader]()
    stored = ok(api("app").post("/memories", FACT | {"content": f"Uses {key} at home"}))["content"]
    assert stored == f"Uses {'[redacted]' if reader == 'connection' or len(key) > 20 else key} at home"


def test_another_secret_key_is_refused_while_there_are_tombstones(transactional_db, api, settings):
    app, owner, first_key = api("app"), api("owner"), "a" * 50
    storage.record_secret_key()
    settings.SECRET_KEY = first_key
    call_command("migrate", verbosity=0)
    ok(app.delete(f"/memories/{ok(app.post('/memories', FACT))['id']}"))

    settings.SECRET_KEY = "b" * 50
    with pytest.raises(StartError, match="set HYPHA_SECRET_KEY to the earlier key"):
        call_command("migrate", verbosity=0)
    settings.SECRET_KEY = first_key
    call_command("migrate", "--void-tombstones", verbosity=0)
    assert app.post("/memories", FACT).json()["code"] == "MEMORY_TOMBSTONED"

    settings.SECRET_KEY = "b" * 50
    call_command("migrate", "--void-tombstones", verbosity=0)
    assert ok(owner.get("/tombstones"))["results"] == []
    assert ok(owner.get("/audit?action=tombstones.voided"))["results"][0]["detail"] == {"count": 1}
