"""A worker dies at every point at which it commits, just before and just after."""

import itertools
import random
from uuid import UUID

import pytest
from django.db.models.functions import Now

from runs import driver, leases
from runs.harness import events as e
from runs.journal import Journal, LeaseLost
from runs.models import Run
from tests.scripts import call, refund, say, together, tool
from tests.world import ok


class Killed(BaseException):
    pass


def work_until_killed(world):
    try:
        world.work()
    except Killed:
        Run.objects.exclude(worker=None).update(lease_until=Now())


def script(seed):
    choose = random.Random(seed)
    calls = [call("lookup", n=1), call("refund", amount=5), call("refund", amount=900), call("notify"), call("lookup")]
    choose.shuffle(calls)
    split = choose.randint(1, 4)
    return [together(*calls[:split]), *calls[split:], say("Done")]


def play(world, session):
    """A person approves, and settles unknown outcomes by looking at the shop."""
    run = world.submit("Hi", session=session)
    for _ in range(100):
        work_until_killed(world)
        run = world.read(run)
        for approval in run["approvals"]:
            paid = approval["arguments"] in world.shop.calls("refund", run["id"])
            settled = {"decision": "happened", "result": {"ok": True}} if paid else {"decision": "not_happened"}
            ok(world.decide(approval, **({"decision": "approve"} if approval["kind"] == "effect" else settled)))
        if run["endedAt"]:
            break
    notified = {each.headers["Idempotency-Key"] for each in world.shop.received if each.tool == "notify"}
    effects = world.shop.calls("refund", run["id"]), sum(key.startswith(run["id"]) for key in notified)
    return run["status"], run["output"], run["usage"]["steps"], effects, world.told


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("committed", [False, True])
def test_a_crash_at_any_commit_gives_the_same_effects_and_outcome(world, monkeypatch, seed, committed):
    replies, append, countdown = script(seed), Journal._append, [0]
    world.add_model("default", lambda request: replies[request.step - 1])
    tools = [tool("lookup"), refund(), tool("notify", "write", idempotent=True)]
    world.publish(tools=tools, policy=[{"when": 'tool.name != "refund" || args.amount < 50', "effect": "allow"}])
    expected = play(world, world.open())
    assert expected[:2] == ("completed", "Done")

    def dying(journal, *args, **kwargs):
        countdown[0] -= journal.run.id in leases._held
        if countdown[0] != 0 or journal.run.id not in leases._held:
            return append(journal, *args, **kwargs)
        if committed:
            append(journal, *args, **kwargs)
        raise Killed

    monkeypatch.setattr(Journal, "_append", dying)
    for point in itertools.count(1):
        countdown[0] = point
        assert play(world, world.open()) == expected, point
        if countdown[0] > 0:
            break
    assert point > 7


def test_a_run_that_keeps_killing_its_worker_is_quarantined(world):
    def poison(request):
        raise Killed

    run = world.submit("Hi", *[poison] * 4, say("Hello"))
    for _ in range(200):
        work_until_killed(world)
        if (run := world.read(run))["approvals"]:
            break
    assert (run["state"], run["approvals"][0]["kind"], len(world.model.requests)) == ("Quarantined", "retry", 4)
    assert world.answer(run, "approve")["output"] == "Hello"


def test_a_held_run_cannot_be_claimed_and_a_stale_holder_cannot_append(world):
    run_id = UUID(world.submit("Hi", say("Hello"))["id"])
    with leases.claim(run_id) as stale:
        with leases.claim(run_id) as second:
            assert second is None
        Run.objects.update(worker="elsewhere:1", lease_until=Now())
        driver.drive(stale.journal.run.id)
        stale.journal.record(e.ContextBuilt())
        with pytest.raises(LeaseLost):
            stale.commit()
    assert world.types({"id": run_id}).count("context.built") == 1


def test_restarts_do_not_reset_a_budget(world):
    def die(request):
        raise Killed

    world.publish(limits={"steps": 3})
    run = world.submit("Hi", call("lookup", n=1), die, call("lookup", n=2), die, call("lookup", n=3), say("Too far"))
    for _ in range(3):
        work_until_killed(world)
    assert world.read(run)["error"]["code"] == "STEP_LIMIT"


def test_a_draining_worker_finishes_its_call_and_hands_the_run_on(world, shop):
    shop.answer("refund", lambda _: leases.draining.set())
    run = world.submit("Hi", together(call("refund", amount=1), call("refund", amount=2)), say("Done"))
    try:
        world.work()
        assert (Run.objects.get().worker, shop.calls("refund")) == (None, [{"amount": 1}])
    finally:
        leases.draining.clear()
    shop.answer("refund", "ok")
    assert world.settle(run)["output"] == "Done"
    assert shop.calls("refund") == [{"amount": 1}, {"amount": 2}]
