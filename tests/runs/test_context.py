import re

import msgspec
from django.db import connection
from django.db.models import Sum
from django.db.models.functions import Length
from django.test.utils import CaptureQueriesContext

from runs import driver, history, submitting
from runs.adapters.base import Failure
from runs.harness.context import fixed_tokens
from runs.harness.conversation import tokens_of
from runs.harness.messages import FaultKind
from runs.models import Event
from tests.scripts import call, say
from tests.world import ok


def size(prompt):
    return fixed_tokens(prompt) + sum(map(tokens_of, prompt.messages))


def turns(world, count, text="Tell me more about the order. " * 5):
    for turn in range(count):
        run_id = submitting.submit(world.app.principal, world.session, f"{turn} {text}")
        driver.drive(run_id)
    return world.read({"id": run_id})


def test_a_small_window_holds_200_turns_and_a_huge_result_with_the_summariser_down(world, shop):
    def reply(request):
        if request.step == 0:
            return Failure(FaultKind.UNAVAILABLE, "Down")
        wants = request.step == 1 and request.prompt.messages[-1].text.startswith(("50 ", "199 "))
        return call("lookup") if wants else say("Here is more. " * 10)

    shop.answer("lookup", "x" * 2_000_000)
    world.add_model("default", reply, budget=7000)
    world.publish()
    assert turns(world, 200)["status"] == "completed"
    assert max(size(request.prompt) for request in world.model.requests) <= 7000
    assert "of 2000000" in world.told[-1]
    assert Event.objects.filter(type="context.cut").count() >= 3
    assert world.model.requests[-1].prompt.messages[0].text.startswith("[Earlier messages were left out.]")


def test_old_turns_are_summarised_and_every_prompt_can_be_rebuilt(world):
    summariser = world.add_model("small", lambda request: say("They asked about order 12."))
    world.add_model(
        "default", lambda request: call("lookup", n=request.step) if request.step < 25 else say("Ok"), budget=900
    )
    world.publish(agent={"summarizer": "small"})
    run = world.say("Find order 12")
    assert "Find order 12" in summariser.requests[0].prompt.messages[0].text
    first = world.model.requests[-1].prompt.messages[0].text
    assert first == "[Summary of the conversation so far:\nThey asked about order 12.]\n\nFind order 12"
    assert run["usage"]["inputTokens"] == 100 * (25 + len(summariser.requests))
    history._pasts.clear()
    for request in world.model.requests:
        rebuilt = ok(world.operator.get(f"/runs/{run['id']}/prompts/{request.step}"))
        assert rebuilt == msgspec.json.decode(msgspec.json.encode(request.prompt))


def test_a_message_larger_than_the_window_is_clipped(world):
    world.add_model("default", budget=1000)
    world.say("漢" * 50_000, say("Long"))
    prompt = world.model.requests[-1].prompt
    assert size(prompt) <= 1000
    assert prompt.messages[0].text.startswith("漢" * 100)


def test_a_provider_that_finds_the_prompt_too_long_gets_a_shorter_one(world):
    too_long = Failure(FaultKind.OVERFLOW, "Too long")
    world.add_model("default", lambda request: too_long if size(request.prompt) > 1500 else say("Fine"))
    world.publish()
    assert turns(world, 30)["status"] == "completed"
    world.add_model("default", lambda request: too_long)
    assert turns(world, 1)["error"]["code"] == "MODEL_REFUSED"


def test_the_model_can_read_a_long_result_to_its_end(world, shop):
    whole = "".join(f"line {n}\n" for n in range(200))
    marker = r'\n\[Cut at character \d+ of \d+: read_artifact\(id="(.+)", offset=(\d+)\)]'

    def read_on(request):
        cut = re.search(marker, request.prompt.messages[-1].text)
        return call("read_artifact", id=cut[1], offset=int(cut[2])) if cut else say("Read")

    shop.answer("lookup", whole)
    world.add_model("default", lambda request: call("lookup") if request.step == 1 else read_on(request))
    world.publish(limits={"resultChars": 600})
    world.say("Hi")
    assert "".join(re.sub(marker, "", text) for text in world.told) == whole
    assert max(map(len, world.told)) <= 600
    offered = [[offer.name for offer in request.prompt.tools] for request in world.model.requests[:2]]
    assert offered == [["lookup", "refund"], ["lookup", "refund", "read_artifact"]]


def test_signed_thinking_returns_untouched_within_a_run_and_not_after_it(world):
    thinking = msgspec.structs.replace(call("lookup"), carried={"signature": "abc"})
    world.say("Hi", thinking, say("Done"))
    assert world.model.requests[-1].prompt.messages[1].carried == {"signature": "abc"}
    world.say("Again", say("Done"))
    assert world.model.requests[-1].prompt.messages[1].carried is None


def test_twice_the_turns_take_twice_the_storage_and_no_more_work_a_turn(world, monkeypatch):
    world.add_model("default", lambda request: say("Here is more. " * 10))
    world.publish()
    folds, fold, stored, work = [], history.fold, [], []
    monkeypatch.setattr(history, "fold", lambda *arguments: folds.append(1) or fold(*arguments))
    for _ in range(2):
        turns(world, 99)
        folds.clear()
        with CaptureQueriesContext(connection) as queries:
            turns(world, 1)
        work.append((len(queries), len(folds)))
        stored.append(Event.objects.aggregate(bytes=Sum(Length("body")))["bytes"])
    assert work[0] == work[1]
    assert stored[1] == 2 * stored[0]
