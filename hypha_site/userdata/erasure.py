"""Erases a user. Each step commits with its count and can be repeated, so any worker can go on where one stopped."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import transaction
from django.db.models import QuerySet, UUIDField
from django.db.models.functions import Now

from access.models import IdempotencyRecord
from access.principals import Principal, Right
from access.problems import invalid
from hypha_infra import broker, database
from hypha_site.userdata.holdings import OF_SESSIONS, OF_USERS, Subject
from hypha_site.userdata.models import Erasure
from memory.models import ManagedMemory
from runs import erasing
from runs.models import Session

ERASE = "userdata.erase"
PATIENCE = timedelta(seconds=5)
SESSIONS_AT_ONCE = 100

# An answer that was stored whole, such as a batch's, is known by the ids in it.
_FORGET = """
    WITH mine (id) AS MATERIALIZED ({ids})
    DELETE FROM access_idempotencyrecord WHERE key IN (
        SELECT key FROM access_idempotencyrecord JOIN mine ON resource_id = mine.id
         UNION ALL
        SELECT key FROM access_idempotencyrecord,
               regexp_matches(answer, '"([0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}})"', 'g') named
         WHERE named[1]::uuid IN (SELECT id FROM mine))
    RETURNING 1
"""

Step = Callable[[], Mapping[str, int]]


def request(principal: Principal, user_id: str) -> Erasure:
    principal.require(Right.ADMINISTER)
    if not user_id:
        raise invalid("userId: must not be empty.")
    made = {"tenant": principal.tenant, "user_id": user_id, "requested_by": principal.actor}
    erasure = Erasure.objects.create(**made, due_at=Now() + PATIENCE)
    broker.wake(ERASE, str(erasure.id))
    return erasure


def visible(principal: Principal) -> QuerySet[Erasure]:
    principal.require(Right.ADMINISTER)
    return Erasure.objects.filter(tenant=principal.tenant)


def wake_stalled() -> None:
    with transaction.atomic():
        for erasure in Erasure.objects.filter(due_at__lte=Now()).select_for_update(skip_locked=True):
            Erasure.objects.filter(id=erasure.id).update(due_at=Now() + PATIENCE)
            broker.wake(ERASE, str(erasure.id))


def carry_out(erasure_id: UUID) -> None:
    """Whatever was in flight may add more, so this goes round until a whole round finds nothing."""
    unfinished = Erasure.objects.filter(id=erasure_id, completed_at=None)
    for subject in map(Subject._make, unfinished.values_list("tenant", "user_id")):
        try:
            while sum(_exhaust(unfinished, step) for step in _steps(subject)):
                pass
        except Exception as error:
            database.release()
            unfinished.update(error=type(error).__name__)
            raise
        unfinished.update(user_id=None, completed_at=Now(), due_at=None, error=None, kept=_kept(subject))


def empty_sessions(ids: list[UUID]) -> Counter[str]:
    """Erase all that belongs to these sessions, which are closed and at rest."""
    erased = Counter(artifacts=erasing.files(Session.objects.filter(id__in=ids)))
    for label, holding in OF_SESSIONS.items():
        if holding.erase:
            erased[holding.name] += holding.erase(rows_of(label).filter(**{f"{holding.session}__in": ids}))
    return erased


def rows_of(label: str) -> QuerySet[Any]:
    rows: QuerySet[Any] = apps.get_model(label)._default_manager.all()
    return rows


def _exhaust(unfinished: QuerySet[Erasure], step: Step) -> int:
    """The lock makes two workers take turns, and keeps the slower one from erasing what came after the receipt."""
    total = 0
    while True:
        with transaction.atomic():
            erasure = unfinished.select_for_update().first()
            if erasure is None or not (erased := +Counter(step())):
                return total
            unfinished.update(erased=Counter(erasure.erased) + erased, due_at=Now() + PATIENCE)
        total += erased.total()


def _steps(subject: Subject) -> Iterator[Step]:
    sessions = Session.objects.filter(subject.owns())
    yield lambda: {"sessionsClosed": erasing.close(sessions)}
    yield lambda: {"runsCancelled": erasing.cancel_some(sessions)}
    yield lambda: {"idempotencyRecords": _forget_requests(subject, sessions)}
    yield from (partial(_erase_rows, subject, label) for label in OF_USERS)
    yield partial(_erase_sessions, sessions)


def _erase_rows(subject: Subject, label: str) -> Mapping[str, int]:
    holding = OF_USERS[label]
    return {holding.name: holding.erase(rows_of(label).filter(holding.where(subject)))}


def _erase_sessions(sessions: QuerySet[Session]) -> Mapping[str, int]:
    ready = erasing.at_rest(sessions).exclude(closed_at=None).exclude(id__in=erasing.under_hold())
    ids = list(ready.values_list("id", flat=True)[:SESSIONS_AT_ONCE])
    return {**empty_sessions(ids), "sessions": Session.objects.filter(id__in=ids).update(user_id="")}


def _forget_requests(subject: Subject, sessions: QuerySet[Session]) -> int:
    if not IdempotencyRecord.objects.exists():
        return 0
    owned = [rows_of(label).filter(holding.where(subject)) for label, holding in OF_USERS.items()]
    owned += [rows_of(label).filter(**{f"{each.session}__in": sessions}) for label, each in OF_SESSIONS.items()]
    named = [rows.order_by().values("pk") for rows in owned if isinstance(rows.model._meta.pk, UUIDField)]
    ids, parameters = sessions.values("pk").union(*named, all=True).query.sql_with_params()
    return len(database.rows(_FORGET.format(ids=ids), parameters))


def _kept(subject: Subject) -> dict[str, list[str]]:
    memories = ManagedMemory.objects.filter(subject.owns("scope__"), legal_hold=True)
    sessions = Session.objects.filter(subject.owns(), id__in=erasing.under_hold())
    return {
        name: sorted(map(str, rows.values_list("id", flat=True)))
        for name, rows in {"memories": memories, "sessions": sessions}.items()
    }
