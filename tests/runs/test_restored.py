from datetime import UTC, datetime, timedelta

from runs import restored, schedules
from runs.models import Run, Schedule
from tests.scripts import call, say
from tests.world import ok


def test_a_queued_run_waits_for_a_person_and_so_does_a_write_that_policy_allows(world):
    run = world.submit("Refund", call("refund", amount=5), say("Done"))
    assert restored.pause().runs == 1
    run = world.settle(run)
    assert ([each["kind"] for each in run["approvals"]], world.model.requests) == (["retry"], [])
    run = world.answer(run, "approve")
    assert ([each["kind"] for each in run["approvals"]], world.shop.calls()) == (["effect"], [])
    assert world.answer(run, "approve")["output"] == "Done"


def test_an_approval_that_may_have_been_given_already_does_not_send_the_call_by_itself(world):
    run = world.say("Refund", call("refund", amount=900), say("Done"))
    restored.pause()
    run = world.answer(world.settle(run), "approve")
    assert ([each["kind"] for each in run["approvals"]], world.shop.calls()) == (["retry"], [])


def test_firings_that_may_have_happened_are_skipped_and_later_ones_stay(world):
    world.publish()
    later = datetime.now(UTC) + timedelta(days=1)
    for when in ({"at": later}, {"cron": "0 9 * * *"}):
        ok(world.app.post("/schedules", {"sessionId": world.session, "input": "Pay", **when}))
    Schedule.objects.update(next_at=later - timedelta(days=2))
    ok(world.app.post("/schedules", {"sessionId": world.session, "input": "Pay", "at": later}))
    assert restored.pause().firings == 2
    schedules.fire_due()
    left = [(each.next_at is not None, each.last_error) for each in Schedule.objects.order_by("id")]
    assert (left, Run.objects.count()) == ([(False, restored.SKIPPED), (True, restored.SKIPPED), (True, None)], 0)
