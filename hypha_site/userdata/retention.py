"""Erases the words of sessions that have been idle for too long.

A session goes whole, and is closed: a conversation without its first turns would mislead the model that continued it.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from domainpacks.builtins import EXTRACTION
from hypha_infra import broker
from hypha_site.userdata import erasure
from runs import erasing
from runs.models import Artifact, Event, Run, Schedule, Session

EXPIRE = "userdata.expire"
# An extraction's runs share no history, and the session that feeds it may wake again, so it stays open.
_CONVERSES = ~Q(pack=EXTRACTION)


def wake() -> None:
    if settings.HYPHA.retention.event_days:
        broker.wake(EXPIRE)


def expire() -> None:
    if days := settings.HYPHA.retention.event_days:
        expired = _idle_since(timezone.now() - timedelta(days=days))
        rest = expired
        while last := _expire_some(rest):
            rest = expired.filter(id__gt=last.id)


@transaction.atomic
def _expire_some(expired: QuerySet[Session]) -> Session | None:
    locked = list(expired.order_by("id").select_for_update(skip_locked=True, no_key=True)[: erasure.SESSIONS_AT_ONCE])
    # A run that was accepted just before the lock shows only on a second look.
    ids = list(expired.filter(id__in=[session.id for session in locked]).values_list("id", flat=True))
    erasing.close(Session.objects.filter(_CONVERSES, id__in=ids))
    erasure.empty_sessions(ids)
    return locked[-1] if locked else None


def _idle_since(cutoff: datetime) -> QuerySet[Session]:
    """A fork reads the files of the session that it came from, so it keeps that one in use."""
    here = OuterRef("id")
    recent = Q(ended_at=None) | Q(ended_at__gte=cutoff)
    return Session.objects.filter(
        Q(_CONVERSES, closed_at=None) | Exists(Event.objects.filter(run__session=here, seq=1).exclude(body=None)),
        ~Exists(Run.objects.filter(recent, session=here)),
        ~Exists(Run.objects.filter(recent, session__forked_from=here)),
        ~Exists(Artifact.objects.filter(session=here, created_at__gte=cutoff)),
        ~Exists(Schedule.objects.filter(session=here, next_at__isnull=False)),
        created_at__lt=cutoff,
    ).exclude(id__in=erasing.under_hold())
