import json

import pytest

from tests.scripts import call, say
from tests.world import ok


def test_an_idempotency_key_gives_the_same_run_and_refuses_another_body(world):
    world.publish()

    def post(client, body):
        return client.post(f"/sessions/{world.session}/runs", body, HTTP_IDEMPOTENCY_KEY="k")

    first, again = post(world.app, {"input": "Hi"}), post(world.app, {"input": "Hi"})
    assert (first.status_code, again.status_code, again.json()["id"]) == (201, 201, first.json()["id"])
    assert post(world.app, {"input": "Bye"}).json()["code"] == "IDEMPOTENCY_KEY_REUSED"
    assert ok(post(world.operator, {"input": "Hi"}))["id"] != first.json()["id"]


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ('{"input": "Hi", "imput": 1}', 400, "imput: unknown name"),
        ('{"input": "Hi", "if_busy": "reject"}', 400, "if_busy: unknown name"),
        ("{}", 400, "input: required"),
        ('{"input": {"a": 1}}', 400, "takes text"),
        ('{"input": "Hi"', 400, "not valid JSON"),
        ('{"input": ' + "[" * 5000 + "]" * 5000 + "}", 400, "at most 64 levels"),
        (json.dumps({"input": "x" * 1_000_001}), 413, "at most 1,000,000 characters"),
    ],
    ids=range(7),
)
def test_a_bad_body_gets_a_problem_that_names_the_cause(world, body, status, cause):
    world.publish()
    response = world.app.post(f"/sessions/{world.session}/runs", body, content_type="application/json")
    assert (response.status_code, response["Content-Type"]) == (status, "application/problem+json")
    assert cause in response.json()["detail"]
    assert ok(world.app.get(f"/sessions/{world.session}"))["runs"] == 0


def test_lists_page_to_their_end_and_take_only_known_filters(world):
    made = [world.say("Hi", say("Hello")), world.say("Hi", say("Hello")), world.say("Hi", call("refund", amount=900))]
    world.open(user="c_70")

    def listing(url):
        page = ok(world.operator.get(url))
        return page["results"] + (listing(page["next"]) if page["next"] else [])

    assert listing("/runs?limit=2") == made[::-1]
    assert listing(f"/runs?status=waiting&pack=support&userId=c_7&sessionId={world.session}") == made[2:]
    assert [session["userId"] for session in listing("/sessions?limit=1&pack=support")] == ["c_70", "c_7"]
    assert [session["runs"] for session in listing("/sessions?userId=c_7")] == [3]
    assert [event["seq"] for event in listing(f"/runs/{made[0]['id']}/events?after=1&limit=2")] == [2, 3, 4, 5, 6]
    assert listing(f"/approvals?kind=effect&runId={made[2]['id']}") == made[2]["approvals"]
    assert "stats: unknown name" in world.operator.get("/runs?stats=waiting").json()["detail"]


def test_an_end_user_sees_their_own_run_without_its_internals(world, api, shop):
    shop.answer("lookup", {"margin": "internal"})
    run = world.say("Hi", call("lookup", note="internal"), call("refund", amount=900, note="internal"))
    me = api("user", user_id="c_7")
    assert "internal" in json.dumps([world.events(run), run])
    events, seen = ok(me.get(f"/runs/{run['id']}/events"))["results"], ok(me.get(f"/runs/{run['id']}"))
    assert (len(events), events[0]["payload"], seen["approvals"][0]["kind"]) == (run["seq"], {"input": "Hi"}, "effect")
    assert not any(word in json.dumps([events, seen]) for word in ("internal", "lookup", "refund", "key:"))
    assert ok(me.post("/sessions", {"pack": "support"}))["userId"] == "c_7"
    assert me.post("/sessions", {"pack": "support", "userId": "c_70"}).status_code == 403


@pytest.mark.parametrize("stranger", [{"user_id": "c-7"}, {"user_id": "c_70"}, {"user_id": "%"}, {"tenant": "acme"}])
def test_another_s_run_is_as_missing_as_one_that_never_was(world, api, stranger):
    run = world.say("Hi", call("refund", amount=900))
    client = api("user" if "user_id" in stranger else "owner", **stranger)
    answers = [client.get(f"/runs/{run['id']}{tail}") for tail in ("", "/events", "/chain")]
    answers += [client.post(f"/runs/{run['id']}/cancel"), client.get(f"/sessions/{world.session}")]
    answers += [client.post(f"/sessions/{world.session}/runs", {"input": "Hi"})]
    assert [answer.status_code for answer in answers] == [404] * 6
    assert ok(client.get("/runs"))["results"] == ok(client.get("/sessions"))["results"] == []


def test_a_key_is_needed_and_is_held_to_its_rate(world, api, client):
    assert client.get("/api/v1/runs").json()["code"] == "UNAUTHENTICATED"
    world.deploy(rate_limits=world.settings.HYPHA.rate_limits.model_copy(update={"user": 2}))
    me = api("user", user_id="c_7")
    assert {me.get("/runs").status_code for _ in range(30)} == {200, 429}
    assert {world.app.get("/runs").status_code for _ in range(5)} == {200}


def test_the_schema_describes_bodies_and_answers(client, db):
    schema = client.get("/api/v1/schema").json()
    submit = schema["paths"]["/api/v1/sessions/{session_id}/runs"]["post"]
    assert submit["responses"]["201"]["content"]["application/json"]["schema"]["$ref"].endswith("RunView")
    assert set(schema["components"]["schemas"]["NewRun"]["properties"]) == {"input", "ifBusy"}
    assert "swagger" in client.get("/api/v1/docs").text
