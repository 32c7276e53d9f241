"""Stops sessions for good and removes their words. Envelopes stay, so that chains still verify."""

from typing import Any

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.db.models.functions import Now

from memory.models import ManagedMemory, Snapshot
from runs import artifacts, steering
from runs.harness.lifecycle import UNFINISHED
from runs.models import Event, MemoryLink, Run, Session


def close(sessions: QuerySet[Session]) -> int:
    """Runs, files and a run's memories are written only under the lock of a session that is open."""
    locked = sessions.filter(closed_at=None).order_by("id").select_for_update(no_key=True)
    return Session.objects.filter(id__in=list(locked.values_list("id", flat=True))).update(closed_at=Now())


@transaction.atomic
def cancel_some(sessions: QuerySet[Session]) -> int:
    """Cancel and fence the runs of one session. A run that is ending may need another's lock, so none other is held."""
    busy = Run.objects.filter(session__in=sessions, status__in=UNFINISHED).values_list("session", flat=True)[:1]
    for session in Session.objects.filter(id__in=list(busy)).select_for_update(no_key=True):
        unfinished = session.runs.filter(status__in=UNFINISHED).order_by("-number").select_for_update(no_key=True)
        for run in unfinished:
            steering.cancel_now(run.id, "system")
        return len(unfinished) or cancel_some(sessions)
    return 0


def at_rest(sessions: QuerySet[Session]) -> QuerySet[Session]:
    return sessions.filter(~Exists(Run.objects.filter(session=OuterRef("id"), status__in=UNFINISHED)))


def under_hold() -> QuerySet[Run, Any]:
    """The ids of the sessions from which a memory under a legal hold was drawn."""
    sources = ManagedMemory.objects.filter(legal_hold=True).exclude(run_id=None).values("run_id")
    return Run.objects.filter(id__in=sources).values("session")


def snapshots(rows: QuerySet[Snapshot]) -> int:
    """A session under a hold keeps those from which its prompts are rebuilt."""
    cited = MemoryLink.objects.filter(run__session__in=under_hold()).exclude(retrieval_id=None)
    return rows.exclude(id__in=cited.values("retrieval_id")).delete()[0]


def event_bodies(events: QuerySet[Event]) -> int:
    return events.exclude(body=None).update(body=None, salt=None)


def files(sessions: QuerySet[Session]) -> int:
    return sum(map(artifacts.delete_all, sessions.values_list("id", flat=True)))
