import pytest

from hypha_site.dashboard import charts, tallies
from runs.adapters.base import Failure
from runs.harness.messages import FaultKind, Usage
from tests.scripts import call, say


@pytest.fixture(autouse=True)
def at_once(monkeypatch):
    monkeypatch.setattr(tallies, "CLOCK_SLACK_MS", -1)


def totals(by, width=60, tenant="default"):
    series = charts.figures(tenant, width, by)["series"]
    return {
        name: (each.count, each.failed, each.tokens, round(each.cost, 6), each.unpriced) for name, _, each in series
    }


def test_each_run_is_counted_once_when_it_has_ended(world, monkeypatch):
    monkeypatch.setattr(tallies, "AT_ONCE", 2)
    waiting = world.say("Refund", call("refund", amount=900))
    world.say("Hello", say("Hello.", model="big"), session=world.open())
    world.say("Hello", Failure(FaultKind.REFUSED, "No."), session=world.open())
    assert [tallies.count_ended_runs() for _ in range(3)] == [True, False, False]
    assert totals("pack") == {"support": (2, 1, 110, 0.01, 0)}

    world.model.replies.append(say("Sorry.", model="big", usage=Usage(input_tokens=5)))
    world.answer(waiting, "reject")
    for _ in range(2):
        tallies.count_ended_runs()
    tallies.forget_old_buckets()
    assert [totals("pack", width) for width in tallies.WIDTHS] == [{"support": (3, 1, 225, 0.01, 1)}] * 3
    assert totals("model") == {"big": (2, 0, 115, 0.01, 1), "default": (2, 1, 110, 0.01, 0)}
    assert totals("pack", tenant="other") == {}


def test_the_overview_draws_them(world, desk):
    world.say("Hello", say("Hello."))
    tallies.count_ended_runs()
    assert "Runs 1" in desk().text("/overview")
    assert "Tokens 110" in desk().text("/overview", span="month", by="model")


def test_what_a_fork_repeats_is_not_paid_for_twice(world):
    run = world.say("Hello", call("lookup"), say("Hello."))
    world.model.replies.append(say("Again."))
    world.settle(world.operator.post(f"/runs/{run['id']}/forks", {"step": 2}).json())
    tallies.count_ended_runs()
    assert totals("pack") == {"support": (2, 0, 330, pytest.approx(0.03), 0)}
    assert totals("model") == {"default": (3, 0, 330, pytest.approx(0.03), 0)}
