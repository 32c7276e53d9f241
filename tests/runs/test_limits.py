import itertools
import time
from concurrent.futures import Future

import pytest

from runs.adapters.base import Failure
from runs.harness.messages import FaultKind, Reply
from tests.scripts import call, say, together


@pytest.mark.parametrize(
    ("limits", "code", "lookups"),
    [
        ({"steps": 3}, "STEP_LIMIT", 3),
        ({"toolCalls": 2}, "TOOL_CALL_LIMIT", 2),
        ({"tokens": 300}, "TOKEN_LIMIT", 2),
        ({"cost": 0.035}, "COST_LIMIT", 3),
    ],
)
def test_each_limit_ends_the_run_with_its_name_and_a_valid_history(world, shop, limits, code, lookups):
    world.publish(limits=limits)
    world.add_model("default", lambda request: call("lookup", n=request.step))
    run = world.say("Hi")
    assert (run["status"], run["error"]["code"], len(shop.calls())) == ("failed", code, lookups)
    world.add_model("default")
    assert world.say("Hello?", say("Yes"))["output"] == "Yes"


def test_a_cost_limit_does_not_treat_an_unknown_price_as_free(world):
    world.publish(limits={"cost": 1})
    assert world.say("Hi", Reply(calls=call("lookup").calls))["error"]["code"] == "COST_UNKNOWN"


@pytest.mark.parametrize("reply", [lambda request: Future(), Failure(FaultKind.UNAVAILABLE, "Later", retry_after=60)])
def test_time_runs_out_during_a_call_and_rather_than_a_long_wait(world, reply):
    world.publish(limits={"time": 0.3})
    assert world.say("Hi", reply)["error"]["code"] == "TIME_LIMIT"


def test_waiting_for_a_person_takes_none_of_the_run_s_time(world):
    world.publish(limits={"time": 1}, approvalsExpire=1.1)
    assert world.finish(world.submit("Hi", call("refund", amount=900), say("Done")))["status"] == "completed"


@pytest.mark.parametrize(("pattern", "calls"), [((1,), 8), ((1, 2), 15)])
def test_the_same_calls_with_the_same_results_end_the_run(world, shop, pattern, calls):
    numbers = itertools.cycle(pattern)
    world.add_model("default", lambda request: call("lookup", n=next(numbers)))
    assert (world.say("Hi")["error"]["code"], len(shop.calls())) == ("NO_PROGRESS", calls)


def test_repeating_a_call_whose_result_changes_is_progress(world, shop):
    world.publish(limits={"repeats": 2})
    shop.answer("lookup", *range(5))
    assert world.say("Hi", *[call("lookup")] * 5, say("Done"))["status"] == "completed"
    assert world.say("Hi", *[call("lookup")] * 2)["error"]["code"] == "NO_PROGRESS"


def test_a_pack_sets_how_many_unusable_replies_go_back(world):
    world.publish(limits={"repairs": 1})
    assert world.say("Hi", say(""), call("lookup"), say(""), say("Done"))["status"] == "completed"
    assert world.say("Hi", say(""), say(""))["error"]["code"] == "UNUSABLE_REPLIES"


def test_time_that_runs_out_stops_the_later_calls_of_a_reply(world, shop):
    world.publish(limits={"time": 1})
    shop.answer("refund", lambda _: time.sleep(1))
    run = world.say("Hi", together(call("refund", amount=1), call("refund", amount=2)))
    assert (run["error"]["code"], shop.calls("refund")) == ("TIME_LIMIT", [{"amount": 1}])
