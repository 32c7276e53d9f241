import json

import pytest
from jsonschema import Draft202012Validator

from domainpacks import versions
from domainpacks.compiler import document_of
from tests.domainpacks.samples import AGENT, SUPPORT, compiled

pytestmark = pytest.mark.usefixtures("deployed")
SECOND = SUPPORT.replace("1.0.0", "1.1.0").replace("<= 50", "<= 80")


@pytest.fixture
def operator(api):
    return api("operator")


def publish(client, text):
    return client.post("/packs", text, content_type="application/yaml")


def current():
    return versions.current("default", "support").pack.spec.version


def test_yaml_and_json_publish_the_same_version(operator):
    first = publish(operator, SUPPORT)
    again = operator.post("/packs", document_of(compiled(SUPPORT)))
    assert (first.status_code, again.status_code) == (201, 201)
    hash = versions.current("default", "support").pack.hash
    assert first.json() == again.json() == {"id": "support", "version": "1.0.0", "hash": hash}


def test_a_published_version_never_changes(operator):
    publish(operator, SUPPORT)
    answer = publish(operator, SUPPORT.replace("50", "5000"))
    assert (answer.status_code, answer.json()["code"]) == (409, "PACK_VERSION_EXISTS")


def test_a_refusal_lists_each_fault_with_its_line(operator):
    answer = publish(operator, SUPPORT.replace("sideEffect", "side_effect").replace("shop", "shpo"))
    assert (answer.status_code, answer.json()["code"]) == (400, "INVALID_PACK")
    assert [tuple(fault.values()) for fault in answer.json()["faults"]] == [
        ("body", 8, "tools[0].connection", "hypha.toml has no [connections.shpo]. Did you mean 'shop'?"),
        ("body", 9, "tools[0].side_effect", "Unknown key. Did you mean 'sideEffect'?"),
    ]
    assert operator.get("/packs").json()["results"] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (AGENT.replace("Help.", "Help., model: smal"), "agent.model: hypha.toml has no [models.smal]. Did you mean"),
        (AGENT.replace("Help.", "Help., fallback: big"), "agent.fallback: hypha.toml has no [models.big]."),
        (SUPPORT.replace("shop", "local\n    http: {method: PUT}"), "The connection 'local' is python, not http."),
        (AGENT + "extends: ../base", "Here `extends` is id@version"),
        (AGENT + "extends: base@1", "base@1 has not been published."),
        (AGENT.replace("instructions", "instructionsFile"), "Only a pack in a folder can name a file"),
        (AGENT + "#" * (2 << 20), "at most 2 MB"),
    ],
    ids=range(7),
)
def test_what_the_installation_cannot_supply_is_refused(operator, text, cause):
    assert cause in publish(operator, text).json()["detail"]


def test_a_pack_extends_a_published_one_of_its_own_tenant(api, operator):
    overlay = "id: strict\nversion: 1\nextends: support@1.0.0\npolicy: [{when: 'args.amount > 9', effect: deny}]"
    publish(operator, SUPPORT)
    assert publish(operator, overlay).status_code == 201
    document = operator.get("/packs/strict/versions/1").json()["document"]
    assert [rule["effect"] for rule in document["policy"]] == ["allow", "deny"]
    assert publish(api("operator", tenant="other"), overlay).status_code == 400


def test_a_rollback_holds_until_a_new_version_is_published(operator):
    publish(operator, SUPPORT), publish(operator, SECOND)
    assert current() == "1.1.0"
    assert operator.post("/packs/support/rollback", {"version": "1.0.0"}).json()["version"] == current() == "1.0.0"
    publish(operator, SECOND)
    listed = operator.get("/packs/support/versions").json()["results"]
    assert [(row["version"], row["current"], row["publishedBy"]) for row in listed] == [
        ("1.1.0", False, "key:operator"),
        ("1.0.0", True, "key:operator"),
    ]
    assert operator.post("/packs/support/rollback", {"version": "9"}).status_code == 404


def test_packs_are_listed_by_name_in_pages(operator):
    for text in (SUPPORT, SECOND, AGENT.replace("support", "chat")):
        publish(operator, text)
    first = operator.get("/packs?limit=1").json()
    second = operator.get(first["next"]).json()
    assert [(row["id"], row["version"]) for row in first["results"] + second["results"]] == [
        ("chat", "1.0.0"),
        ("support", "1.1.0"),
    ]
    assert second["next"] is None


def test_a_diff_names_what_changed(operator):
    publish(operator, SUPPORT), publish(operator, SECOND)
    changes = operator.get("/packs/support/diff?from=1.0.0").json()["changes"]
    assert [(change["path"], change["after"][-5:]) for change in changes] == [
        ("version", "1.1.0"),
        ("policy[0].when", "<= 80"),
    ]
    assert operator.get("/packs/support/diff?from=1.0.0&to=1.0.0").json() == {"changes": []}


def test_only_the_tenant_s_operators_see_or_change_a_pack(api, operator):
    publish(operator, SUPPORT)
    app, stranger = api("app"), api("operator", tenant="other")
    for path in ("/packs/support/versions", "/packs/support/versions/1.0.0", "/packs/support/diff?from=1.0.0"):
        assert [client.get(path).status_code for client in (operator, app, stranger)] == [200, 403, 404]
    assert stranger.post("/packs/support/rollback", {"version": "1.0.0"}).status_code == 404
    assert stranger.get("/packs").json()["results"] == []
    assert publish(app, SECOND).status_code == 403


def test_integers_of_any_size_survive_publishing(operator):
    publish(operator, AGENT + f"input: {{const: {10**30 + 1}}}")
    document = json.loads(operator.get("/packs/support/versions/1.0.0").content)["document"]
    assert document["input"] == versions.current("default", "support").pack.spec.input == {"const": 10**30 + 1}


def test_the_schema_accepts_packs_and_overlays_and_refuses_typos(operator):
    schema = operator.get("/packs/schema").json()
    Draft202012Validator.check_schema(schema)
    accepts, pack = Draft202012Validator(schema).is_valid, document_of(compiled(SUPPORT))
    assert accepts(pack)
    assert accepts({"id": "a", "version": 1.0, "agent": {"instructionsFile": "a.md", "limits": {"time": "5m"}}})
    assert accepts({"extends": "../base", "output": None, "tools": [{"name": "refund", "timeout": 5}]})
    assert not accepts(pack | {"tools": [{"name": "refund", "timeout": 5}]})
    assert not accepts(pack | {"polcy": []})
