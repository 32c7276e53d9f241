import pytest

from tests.scripts import ALLOW_ALL, AMOUNT, call, pack, say
from tests.shop import DROP, Status
from tests.world import ok

END = {"end": {}}
SCORE = {"type": "object", "properties": {"score": {"type": "integer"}}, "required": ["score"]}


def to(*targets, **fields):
    return [{"to": target, **fields} for target in targets]


def flow(world, moves=100, rest=None, **states):
    workflow = {"start": next(iter(states)), "states": states, "moves": moves}
    return world.publish(workflow=workflow, **(rest or {}))


def path(world, run):
    return [(move["to"], move["by"]) for move in world.events(run, "workflow.moved")]


def test_draft_review_approved_with_a_round_of_changes(world, shop):
    review = {"prompt": "Publish {{ data.draft }}?", "choices": ["accept", "revise"]}
    flow(
        world,
        draft={
            "agent": {"goal": "Draft: {{ input }} {{ data.get('review', {}).get('reason') }}"},
            "next": to("review"),
        },
        review={"person": review, "next": to("file", when='data.review.decision == "accept"') + to("draft")},
        file={"tool": {"tool": "lookup", "arguments": {"text": "data.draft"}}, "next": to("done")},
        done={"end": {"output": '{"text": data.draft, "by": data.review.by}'}},
    )
    run = world.say("a notice", say("First try"), say("Second try"))
    (approval,) = run["approvals"]
    assert (run["workflowState"], approval["kind"], approval["reason"]) == ("review", "workflow", "Publish First try?")
    assert world.decide(approval, "approve").status_code == 400
    run = world.answer(world.answer(run, "revise", reason="shorter"), "accept")
    assert world.model.requests[-1].prompt.messages[-1].text == "Draft: a notice shorter"
    assert run["output"] == {"text": "Second try", "by": "key:operator"}
    assert shop.calls() == [("lookup", {"text": "Second try"})]
    assert [state for state, _ in path(world, run)] == ["draft", "review", "draft", "review", "file", "done"]


def test_a_workflow_needs_no_agent_and_its_tool_states_pass_policy(world, shop):
    pay = {"tool": {"tool": "refund", "arguments": {"amount": "input.amount"}, "onError": "no"}, "next": to("done")}
    document = {"start": "pay", "states": {"pay": pay, "no": {"end": {"fail": "Not paid."}}, "done": END}}
    without_agent = {key: value for key, value in pack(workflow=document, input=AMOUNT).items() if key != "agent"}
    world.session = world.open(ok(world.operator.post("/packs", without_agent))["id"])
    assert world.say({"amount": 5})["output"] == {"ok": True}
    run = world.answer(world.say({"amount": 900}), "reject")
    assert run["error"] == {"code": "WORKFLOW_FAILED", "message": "Not paid."}
    assert (shop.calls(), world.model.requests) == ([("refund", {"amount": 5})], [])


def test_a_failed_tool_state_never_takes_its_ordinary_edge(world, shop):
    shop.answer("lookup", Status(404, "gone"))
    flow(world, find={"tool": {"tool": "lookup"}, "next": to("done")}, done=END)
    assert world.say("Go")["error"]["code"] == "TOOL_FAILED"


def test_a_state_narrows_the_model_tools_skills_and_policy(world, shop):
    careful = world.add_model("careful", [call("refund", amount=1), call("lookup", n=1), say("One")])
    skills = [{"name": name, "description": name, "body": name} for name in ("tone", "law")]
    work = {"goal": "Look.", "model": "careful", "tools": ["lookup"], "skills": ["law"]}
    work["policy"] = [{"when": 'state == "look"', "effect": "deny"}]
    look, act = {"agent": work, "next": to("act")}, {"agent": {"goal": "Act."}, "next": to("done")}
    flow(world, look=look, act=act, done=END, rest={"skills": skills, "policy": [ALLOW_ALL]})
    assert world.say("Go", call("refund", amount=2), say("Two"))["output"] == "Two"
    prompt = careful.requests[0].prompt
    assert [offer.name for offer in prompt.tools] == ["lookup", "load_skill"]
    assert ("- law" in prompt.instructions, "- tone" in prompt.instructions) == (True, False)
    assert shop.calls() == [("refund", {"amount": 2})]


def test_the_model_may_only_propose_declared_edges_whose_guards_hold(world):
    edges = to("fast", by="model", when="data.sort.score > 5") + to("slow", by="model")
    sort = {"agent": {"goal": "Sort.", "output": SCORE}, "next": edges}
    flow(world, sort=sort, fast=END, slow=END)
    replies = [call("choose_next", to="nowhere"), call("choose_next", to="fast"), say('{"score": 1}')]
    run = world.say("Go", *replies, call("choose_next", to="slow"), say('{"score": 1}'))
    assert "to must be one of fast, slow" in world.told[0]
    assert world.events(run, "output.checked")[0] == {"faults": ["first call choose_next with one of slow"]}
    assert (path(world, run)[-1], run["output"]) == (("slow", "model"), {"score": 1})


def test_a_signal_is_validated_recorded_and_read_by_guards(world, api):
    wait = {"signal": {"name": "scored", "input": SCORE}, "next": to("done", when="data.wait.score > 5")}
    flow(world, wait=wait, done=END)
    run = world.say("Go")

    def send(name, data, client=world.app):
        return client.post(f"/runs/{run['id']}/signals", {"name": name, "data": data}).status_code

    assert run["status"] == "waiting"
    me = api("user", user_id="c_7")
    assert [send("other", {}), send("scored", {}), send("scored", {"score": 9}, me)] == [409, 400, 403]
    assert [send("scored", {"score": 9}), send("scored", {"score": 1})] == [200, 409]
    assert world.read(run)["output"] == {"score": 9}
    run = world.say("Again")
    send("scored", {"score": 1})
    assert world.read(run)["error"]["code"] == "NO_TRANSITION"


@pytest.mark.parametrize(
    "work",
    [{"person": {"prompt": "Well?"}}, {"signal": {"name": "never"}}, {"sleep": "1h"}, {"agent": {"goal": "Refund."}}],
)
def test_a_state_s_timeout_fires_whatever_it_waits_for(world, shop, work):
    flow(world, wait={**work, "next": to("done"), "timeout": {"after": 0.2, "to": "late"}}, done=END, late=END)
    run = world.finish(world.submit("Go", call("refund", amount=900)))
    assert (path(world, run)[-1], shop.calls()) == (("late", "timeout"), [])
    assert ok(world.operator.get("/approvals"))["results"] == []


def test_a_timeout_never_skips_a_write_whose_outcome_is_unknown(world, shop):
    shop.answer("refund", DROP)
    pay = {"tool": {"tool": "refund", "arguments": {"amount": "5"}}, "next": to("done")}
    flow(world, pay={**pay, "timeout": {"after": 0.001, "to": "late"}}, done=END, late=END)
    run = world.say("Go")
    world.work()
    assert world.read(run)["state"] == "Quarantined"
    assert path(world, world.answer(run, "happened"))[-1] == ("done", "workflow")


def test_a_sleep_ends_by_itself_and_loops_are_bounded(world):
    flow(world, moves=3, nap={"sleep": 0.02, "next": to("done", when="false") + to("nap")}, done=END)
    run = world.finish(world.submit("Go"))
    assert (run["error"]["code"], len(path(world, run))) == ("MOVE_LIMIT", 4)


def test_a_manual_transition_is_guarded_and_names_the_state_it_expects(world):
    edges = to("done") + to("rushed", by="operator", when='input == "urgent"') + to("dropped", by="operator")
    flow(world, review={"person": {"prompt": "Well?"}, "next": edges}, done=END, rushed=END, dropped=END)
    run = world.say("routine")

    def move(source, target, client=world.operator):
        answer = client.post(f"/runs/{run['id']}/transitions", {"from": source, "to": target}).json()
        return answer.get("code") or answer["workflowState"]

    tries = [move("review", "dropped", world.app), move("draft", "dropped"), move("review", "nowhere")]
    tries += [move("review", "rushed"), move("review", "done"), move("review", "dropped")]
    assert tries == ["FORBIDDEN", "STATE_CHANGED", "INVALID_REQUEST", "GUARD_CLOSED", "GUARD_CLOSED", "dropped"]
    assert world.decide(run["approvals"][0], "approve").status_code == 409


def test_a_state_with_only_manual_edges_waits_for_an_operator(world):
    flow(world, draft={"agent": {"goal": "Draft."}, "next": to("done", by="operator")}, done=END)
    run = world.say("Go", say("A draft"))
    assert (run["status"], run["approvals"]) == ("waiting", [])
    assert (
        ok(world.operator.post(f"/runs/{run['id']}/transitions", {"from": "draft", "to": "done"}))["output"]
        == "A draft"
    )


def test_a_person_step_may_demand_a_role_and_another_person(world, api):
    owner = api("owner")
    flow(
        world, sign={"person": {"prompt": "Sign?", "role": "owner", "otherPerson": True}, "next": to("done")}, done=END
    )
    (approval,) = world.say("Go", by=owner)["approvals"]
    deciders = (world.operator, owner, api("owner", name="second"))
    assert [world.decide(approval, "approve", by=client).status_code for client in deciders] == [403, 403, 200]


def test_a_workflow_s_output_is_held_to_the_pack_s_contract(world):
    flow(world, find={"tool": {"tool": "lookup"}, "next": to("done")}, done=END, rest={"output": SCORE})
    assert world.say("Go")["error"] == {"code": "INVALID_OUTPUT", "message": "'score' is a required property"}
