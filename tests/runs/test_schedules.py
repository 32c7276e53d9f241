from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection

from runs import schedules
from runs.models import Run, Schedule, Session
from tests.scripts import say
from tests.world import ok


def schedule(world, **fields):
    world.publish()
    return world.app.post("/schedules", {"sessionId": world.session, "input": "Report", **fields})


def sweep(_=None):
    schedules.fire_due()
    connection.close()


def test_a_later_run_starts_when_it_is_due_and_once_however_many_sweep(world):
    made = ok(schedule(world, at=(datetime.now(UTC) + timedelta(hours=1)).isoformat()))
    sweep()
    assert not Run.objects.exists()
    Schedule.objects.update(next_at=datetime.now(UTC))
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(sweep, range(12)))
    fired = ok(world.app.get(f"/schedules/{made['id']}"))
    assert (fired["nextAt"], fired["lastRunId"]) == (None, str(Run.objects.get().id))
    world.model.replies.append(say("Done"))
    assert world.settle({"id": fired["lastRunId"]})["output"] == "Done"


def test_missed_firings_become_one_and_a_removed_schedule_stops(world):
    made = ok(schedule(world, cron="0 9 * * *", timeZone="Asia/Tokyo"))
    assert made["nextAt"].endswith("T09:00:00+09:00") or made["nextAt"].endswith("T00:00:00Z")
    Schedule.objects.update(next_at=datetime.now(UTC) - timedelta(days=5))
    sweep(), sweep()
    assert Run.objects.count() == 1
    assert Schedule.objects.get().next_at > datetime.now(UTC)
    assert world.app.delete(f"/schedules/{made['id']}").status_code == 204
    assert ok(world.app.get("/schedules"))["results"] == []


def test_a_firing_that_is_refused_says_why(world):
    made = ok(schedule(world, at=datetime.now(UTC).isoformat()))
    Session.objects.update(closed_at=datetime.now(UTC))
    sweep()
    assert ok(world.app.get(f"/schedules/{made['id']}"))["lastError"] == "This session is closed."


def test_an_hour_that_comes_twice_fires_once():
    first = schedules.following("30 1 * * *", "Europe/Lisbon", datetime(2027, 10, 30, 12, tzinfo=UTC))
    second = schedules.following("30 1 * * *", "Europe/Lisbon", first.astimezone(UTC))
    assert [f"{each.astimezone(UTC):%d %H:%M}" for each in (first, second)] == ["31 00:30", "01 01:30"]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [({}, "either"), ({"cron": "61 * * * *"}, "Bad minute"), ({"cron": "* * * * *", "timeZone": "Mars"}, "'Mars'")],
)
def test_a_bad_schedule_names_the_cause(world, fields, cause):
    assert cause in schedule(world, **fields).json()["detail"]


def test_an_end_user_cannot_schedule(world, api):
    world.publish()
    body = {"sessionId": world.session, "input": "Report", "cron": "* * * * *"}
    assert [client.post("/schedules", body).status_code for client in (api("user", user_id="c_7"), world.app)] == [
        403,
        201,
    ]
