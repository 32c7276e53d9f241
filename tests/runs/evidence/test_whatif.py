from domainpacks.models import PackVersion
from runs.models import Event
from tests.scripts import call, pack, refund, say, tool
from tests.world import ok


def rule(when, effect, **fields):
    return {"when": f'tool.name == "refund" && {when}', "effect": effect, **fields}


def what_if(world, query="", **fields):
    return ok(world.operator.post(f"/packs/what-if{query}", pack(version="2", **fields)))


def changes(found):
    return [(each["arguments"].get("amount"), each["before"], each["after"]) for each in found["changes"]]


def test_every_call_that_would_be_treated_otherwise_is_listed_and_nothing_is_contacted(world, shop):
    refunds = [call("refund", amount=amount) for amount in (10, 20, 30, 900)]
    run = world.answer(world.say("Go", call("lookup"), *refunds, say("Done")), "reject")
    contacts = len(shop.received), len(world.model.requests), Event.objects.count()
    policy = [rule("true", "allow"), rule("args.amount == 10", "deny", reason="Too small.")]
    found = what_if(world, policy=[*policy, rule("args.amount == 30", "review")])
    assert changes(found) == [(10, "allow", "deny"), (30, "allow", "hold"), (900, "hold", "allow")]
    first = found["changes"][0]
    assert (found["runs"], found["calls"], first["runId"], first["why"]) == (1, 5, run["id"], "Too small.")
    assert world.types(run)[first["seq"] - 1] == "policy.checked"
    assert (len(shop.received), len(world.model.requests), Event.objects.count()) == contacts
    assert PackVersion.objects.count() == 1
    assert ok(world.operator.get("/packs/support/versions/1/what-if"))["changes"] == []


def test_a_rule_reads_what_the_run_had_learnt_by_then(world, shop):
    shop.answer("lookup", {"total": 8}, {"total": 80})
    world.say("Go", call("lookup"), call("refund", amount=10), call("lookup"), call("refund", amount=11), say("Done"))
    assert changes(what_if(world, policy=[rule("args.amount <= results.lookup.total", "allow")])) == [
        (10, "allow", "hold")
    ]


def test_tools_schemas_limits_and_preconditions_count_too(world):
    world.say("Go", call("track"), call("refund", amount=5), call("lookup"), say("Done"))
    narrower = refund(input={"type": "object", "properties": {"amount": {"type": "number", "minimum": 6}}})
    found = what_if(world, tools=[tool("track"), narrower], requires=[{"that": "size(input) > 5", "message": "More."}])
    assert changes(found) == [(None, "deny", "allow"), (5, "allow", "deny"), (None, "allow", "deny")]
    assert [each["why"] for each in found["refusedInputs"]] == ["More."]
    for limits in ({"steps": 2}, {"toolCalls": 2}):
        assert [each["tool"] for each in what_if(world, limits=limits)["changes"]] == ["lookup"]


def test_a_workflow_state_that_is_gone_falls_under_the_pack_s_own_rules(world):
    work = {"goal": "Look.", "policy": [{"when": "true", "effect": "deny"}]}
    world.publish(workflow={"start": "a", "states": {"a": {"agent": work, "next": [{"to": "b"}]}, "b": {"end": {}}}})
    world.say("Go", call("refund", amount=5), say("Done"))
    assert changes(what_if(world)) == [(5, "deny", "allow")]


def test_only_the_last_real_runs_of_the_pack_and_tenant_count(world, api):
    erased, *_, last = [world.say("Go", call("refund", amount=amount), say("Done")) for amount in (1, 2, 3)]
    world.model.replies.append(say("Forked"))
    world.settle(ok(world.operator.post(f"/runs/{last['id']}/forks", {"step": 2})))
    Event.objects.filter(run=erased["id"]).update(body=None, salt=None)
    assert changes(what_if(world, policy=[])) == [(3, "allow", "hold"), (2, "allow", "hold")]
    assert changes(what_if(world, "?last=1", policy=[])) == [(3, "allow", "hold")]
    assert what_if(world, id="other")["runs"] == 0
    assert ok(api("operator", tenant="other").post("/packs/what-if", pack()))["runs"] == 0
    assert world.app.post("/packs/what-if", pack()).status_code == 403
    assert world.operator.post("/packs/what-if?last=2001", pack()).json()["detail"] == "last: from 1 to 2,000 runs."
