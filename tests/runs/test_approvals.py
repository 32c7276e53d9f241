import time
from concurrent.futures import ThreadPoolExecutor

from django.db import connection

from access.models import Person
from runs import history
from runs.models import Run
from tests.scripts import ALLOW_ALL, SMALL_REFUNDS, call, say, together
from tests.world import ok

LARGE = 'tool.name == "refund" && args.amount > 50'


def test_a_write_that_no_rule_allows_waits_without_a_worker_and_the_decision_names_its_maker(world, shop):
    run = world.say("Refund", call("refund", amount=900), say("Done"))
    (approval,) = run["approvals"]
    assert (run["status"], run["state"], Run.objects.get().worker, shop.calls()) == ("waiting", "HumanReview", None, [])
    assert (approval["kind"], approval["tool"], approval["arguments"]) == ("effect", "refund", {"amount": 900})
    assert ok(world.operator.get("/approvals"))["results"] == [approval]
    assert world.answer(run, "approve")["output"] == "Done"
    assert shop.calls() == [("refund", {"amount": 900})]
    (closed,) = ok(world.operator.get("/approvals?status=closed"))["results"]
    assert (closed["decision"], closed["decidedBy"]) == ("approve", "key:operator")
    assert [event["actor"] for event in world.events(run) if event["type"] == "approval.decided"] == ["key:operator"]


def test_a_rejected_refund_is_never_sent_and_the_model_learns_why(world, shop):
    world.answer(world.say("Refund", call("refund", amount=900), say("Sorry")), "reject", reason="Outside the window")
    assert shop.calls() == []
    assert world.told == ["The call was not made. A person rejected it: Outside the window"]


def test_a_denied_call_is_never_sent_whatever_else_allows_it(world, shop):
    world.publish(policy=[ALLOW_ALL, {"when": LARGE, "effect": "deny", "reason": "Too much."}])
    world.say("Refund", call("refund", amount=900), say("Sorry"))
    assert (shop.calls(), world.told) == ([], ["Policy denies this call. Too much."])


def test_policy_reads_what_tools_returned_and_a_rule_that_cannot_be_evaluated_forces_review(world, shop):
    over = {"when": 'tool.name == "refund" && args.amount > results.lookup.total', "effect": "deny"}
    world.publish(policy=[ALLOW_ALL, over])
    shop.answer("lookup", {"total": 40})
    world.say("Refund", call("lookup"), call("refund", amount=41), call("refund", amount=40), say("Done"))
    assert shop.calls("refund") == [{"amount": 40}]
    assert world.say("Again", call("refund", amount=1))["status"] == "waiting"


def test_an_allowed_call_and_a_reviewed_one_each_run_once_with_no_second_plan(world, shop):
    run = world.say("Refund", together(call("refund", amount=5), call("refund", amount=900)), say("Done"))
    assert shop.calls("refund") == [{"amount": 5}]
    history._pasts.clear()
    world.answer(run, "approve")
    assert shop.calls("refund") == [{"amount": 5}, {"amount": 900}]
    assert len(world.model.requests) == 2


def test_each_decision_is_bound_to_its_own_call_and_is_made_once(world, shop):
    world.publish(policy=[])
    run = world.say("Refund", together(call("refund", amount=15), call("refund", amount=900)), say("Done"))
    small, large = run["approvals"]
    decisions = [(large, "reject"), (small, "approve"), (small, "approve"), (large, "approve")]
    assert [world.decide(*decision).status_code for decision in decisions] == [200, 200, 409, 409]
    assert world.settle(run)["status"] == "completed"
    assert shop.calls() == [("refund", {"amount": 15})]


def test_of_eight_decisions_at_once_one_counts(world, shop):
    run = world.say("Refund", call("refund", amount=900), say("Done"))

    def approve(_):
        try:
            return world.decide(run["approvals"][0], "approve", by=world.api("operator")).status_code
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(approve, range(8))) == [200] + [409] * 7
    world.settle(run)
    assert len(shop.calls()) == 1


def test_edited_arguments_are_validated_and_policed_again(world, shop):
    world.publish(policy=[{"when": 'tool.name == "refund" && args.amount > 1000', "effect": "deny"}])
    run = world.say("Refund", call("refund", amount=900), say("Done"))
    for arguments, code in [({"amount": "all"}, "INVALID_REQUEST"), ({"amount": 5000}, "DENIED")]:
        assert world.decide(run["approvals"][0], "approve", arguments=arguments).json()["code"] == code
    assert world.answer(run, "approve", arguments={"amount": 400})["status"] == "completed"
    assert shop.calls() == [("refund", {"amount": 400})]
    assert world.told[0].startswith('[A person changed the arguments to {"amount":400}]')


def test_an_edit_that_calls_for_a_higher_role_is_asked_again(world, api, shop):
    huge = {
        "when": 'tool.name == "refund" && args.amount > 1000',
        "effect": "review",
        "role": "owner",
        "reason": "Big.",
    }
    world.publish(policy=[huge])
    run = world.answer(
        world.say("Refund", call("refund", amount=900), say("Done")), "approve", arguments={"amount": 5000}
    )
    (approval,) = run["approvals"]
    assert (approval["roles"], approval["reason"], approval["arguments"]) == (["owner"], "Big.", {"amount": 5000})
    assert (world.decide(approval, "approve").status_code, shop.calls()) == (403, [])
    world.answer(run, "approve", by=api("owner"))
    assert shop.calls() == [("refund", {"amount": 5000})]


def test_a_rule_may_demand_someone_other_than_who_started_the_run(world, client):
    world.publish(policy=[{"when": LARGE, "effect": "review", "otherPerson": True}])
    run = world.say("Refund", call("refund", amount=900), say("Done"), by=world.operator)
    assert world.decide(run["approvals"][0], "approve").status_code == 403
    colleague = Person.objects.create(username="night-shift", roles=["operator"])
    client.force_login(colleague)
    url = f"/api/v1/approvals/{run['approvals'][0]['id']}/decision"
    assert ok(client.post(url, {"decision": "approve"}, "application/json"))["decidedBy"] == "person:night-shift"
    assert world.settle(run)["status"] == "completed"


def test_a_decision_must_fit_its_approval(world):
    (approval,) = world.say("Refund", call("refund", amount=900))["approvals"]
    misfits = [("happened", {}), ("approve", {"result": 1}), ("reject", {"arguments": {"amount": 1}})]
    assert [world.decide(approval, decision, **fields).status_code for decision, fields in misfits] == [400] * 3
    assert world.decide(approval, "approve", by=world.app).status_code == 403


def test_cancelled_and_expired_approvals_are_closed_for_good_and_both_sessions_answer(world, shop):
    world.publish(policy=[SMALL_REFUNDS, {"when": "args.amount == 70", "effect": "review", "expires": 0.2}])
    other = world.open()
    cancelled = world.say("Refund", call("refund", amount=900))
    expired = world.say("Refund", call("refund", amount=70), session=other)
    assert ok(world.app.post(f"/runs/{cancelled['id']}/cancel"))["status"] == "cancelled"
    time.sleep(0.2)
    assert world.decide(expired["approvals"][0], "approve").status_code == 409
    world.model.replies.append(say("Nobody came."))
    assert world.finish(expired)["output"] == "Nobody came."
    assert world.told == ["The call was not made. Nobody decided in time."]
    assert [world.decide(run["approvals"][0], "approve").status_code for run in (cancelled, expired)] == [409, 409]
    assert [world.say("Hello?", say("Yes"), session=each)["output"] for each in (world.session, other)] == ["Yes"] * 2
    assert shop.calls() == []


def test_a_pack_sets_how_long_approvals_last(world):
    world.publish(approvalsExpire=0.05)
    run = world.finish(world.submit("Refund", call("refund", amount=900), say("Too late.")))
    assert [closed["cause"] for closed in world.events(run, "approval.closed")] == ["expired"]


def test_a_waiting_run_finishes_on_its_own_version_but_obeys_a_switch(world, shop):
    world.publish()
    run = world.say("Refund", call("refund", amount=900), call("refund", amount=1), say("Done"))
    world.publish(version="2", agent={"instructions": "Never refund."}, tools=[])
    ok(world.operator.post("/tool-switches", {"pack": "support", "tool": "refund", "on": False}))
    assert [switch["tool"] for switch in ok(world.operator.get("/tool-switches"))["results"]] == ["refund"]
    run = world.answer(run, "approve")
    assert (run["packVersion"], world.model.requests[-1].prompt.instructions) == ("1", "Help.")
    assert (shop.calls(), world.told) == ([], ["The call was not made: an operator has switched this tool off."] * 2)
    assert world.say("Hi", say("Hello"))["packVersion"] == "2"


def test_a_tool_that_is_switched_on_again_runs(world, shop):
    world.publish()
    for on in (False, True):
        ok(world.operator.post("/tool-switches", {"pack": "support", "tool": "lookup", "on": on}))
        world.say("Hi", call("lookup", on=on), say("Done"))
    assert shop.calls() == [("lookup", {"on": True})]
    misspelt = world.operator.post("/tool-switches", {"pack": "support", "tool": "lokup", "on": False})
    assert "Did you mean 'lookup'?" in misspelt.json()["detail"]


def test_a_rule_on_results_sees_the_earlier_calls_of_the_same_reply(world, shop):
    world.publish(policy=[{"when": 'tool.name == "refund" && !("refund" in results)', "effect": "allow"}])
    run = world.say("Refund", together(call("refund", amount=1), call("refund", amount=2)), say("Done"))
    assert (shop.calls("refund"), run["approvals"][0]["arguments"]) == ([{"amount": 1}], {"amount": 2})
    assert world.answer(run, "approve")["status"] == "completed"


def test_an_approved_call_is_still_denied_by_what_has_happened_since(world, shop):
    world.publish(policy=[{"when": '"refund" in results', "effect": "deny"}])
    run = world.say("Refund", together(call("refund", amount=1), call("refund", amount=2)), say("Done"))
    for approval in run["approvals"]:
        ok(world.decide(approval, "approve"))
    assert (world.settle(run)["status"], shop.calls("refund")) == ("completed", [{"amount": 1}])
