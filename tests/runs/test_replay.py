import pytest
from django.db import transaction

from hypha_infra import database
from runs.harness import calls
from runs.models import Event
from tests.scripts import call, say
from tests.world import ok


@pytest.fixture
def run(world):
    return world.answer(world.say("Refund", call("lookup"), call("refund", amount=900), say("Done")), "approve")


def test_replay_is_identical_and_contacts_nothing(world, shop, run):
    assert ok(world.operator.post(f"/runs/{run['id']}/replay")) == {
        "id": run["id"],
        "identical": True,
        "differences": [],
    }
    assert (len(shop.calls()), len(world.model.requests)) == (2, 3)


def test_replay_notices_a_harness_that_would_decide_otherwise(world, run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(calls, "judge", lambda *_, **__: calls.Verdict(calls.Effect.ALLOW))
        replay = ok(world.operator.post(f"/runs/{run['id']}/replay"))
    first = replay["differences"][0]
    assert not replay["identical"]
    assert (first["recorded"]["payload"]["effect"], first["replayed"]["payload"]["effect"]) == ("review", "allow")


def test_the_chain_names_an_event_that_was_altered(world, run):
    event = Event.objects.get(type="approval.requested")
    with transaction.atomic():
        database.rows("ALTER TABLE runs_event DISABLE TRIGGER USER")
        Event.objects.filter(id=event.id).update(body=event.body.replace("900", "9"))
        assert ok(world.operator.get(f"/runs/{run['id']}/chain"))["brokenAt"] == event.seq
        transaction.set_rollback(True)
    assert ok(world.operator.get(f"/runs/{run['id']}/chain"))["head"] == world.events(run)[-1]["hash"]
