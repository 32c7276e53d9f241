"""After a restore. The installation that was backed up may have gone on, so nothing goes on here by itself."""

from datetime import UTC, datetime
from typing import NamedTuple

from django.db.models import F

from runs import schedules
from runs.harness.lifecycle import UNFINISHED
from runs.models import Run, Schedule

SKIPPED = "A firing was skipped: it fell due before a restore, and may already have happened."


class Paused(NamedTuple):
    runs: int
    firings: int


def pause() -> Paused:
    """Whoever next takes an unfinished run records that it was restored, and the harness then asks a person."""
    now = datetime.now(UTC)
    unfinished = Run.objects.filter(status__in=UNFINISHED)
    runs = unfinished.update(restored_seq=F("seq"), worker=None, lease_until=None, due_at=now)
    overdue = list(Schedule.objects.filter(next_at__lte=now))
    for schedule in overdue:
        schedule.next_at = schedules.following(schedule.cron, schedule.time_zone, now) if schedule.cron else None
        schedule.last_error = SKIPPED
    return Paused(runs, Schedule.objects.bulk_update(overdue, ["next_at", "last_error"], batch_size=500))
