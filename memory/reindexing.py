"""A change of embedding model. Search stays on the old vectors until the new ones are whole, and every step resumes."""

from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.utils import timezone

from hypha_infra import database
from memory import indexing, spaces
from memory.models import IndexJob, Space

State = Space.State
# A search that began on the old model can still finish on its vectors.
GRACE = timedelta(minutes=1)
CHUNK = 5000

# The lock makes a concurrent purge either come first, or see the job and delete it.
_QUEUE = f"""
    WITH chunk AS (
        SELECT id, scope_id FROM memory_managedmemory WHERE id > %(after)s AND length IS NOT NULL
         ORDER BY id LIMIT {CHUNK} FOR SHARE
    ), queued AS (
        INSERT INTO memory_indexjob (memory_id, scope_id, space_id)
        SELECT id, scope_id, %(space)s FROM chunk
         WHERE NOT EXISTS (SELECT FROM memory_vector WHERE memory_id = chunk.id AND space_id = %(space)s)
            ON CONFLICT DO NOTHING
    )
    SELECT id FROM chunk ORDER BY id DESC LIMIT 1
"""
_DROP = f"""
    DELETE FROM memory_vector WHERE ctid = ANY(ARRAY(SELECT ctid FROM memory_vector WHERE space_id = %s LIMIT {CHUNK}))
    RETURNING 1
"""


def follow_settings() -> str | None:
    """At start-up: fetch the configured model and, if search uses another, begin the move. Gives its name if so."""
    spaces.configured().prepare()
    if spaces.is_configured(spaces.active()) and not spaces.in_state(State.QUEUEING, State.BUILDING):
        return None
    model = begin()
    switch_if_whole()
    return None if model.id == spaces.active().id else model.name


def begin() -> spaces.Model:
    """Queue every record that the configured model lacks. Gives that model's space, which may be the active one."""
    model = _space_for_configured()
    last = [(UUID(int=0),)] if model.has_vectors else []
    while last:
        last = database.rows(_QUEUE, {"after": last[0][0], "space": model.id})
    Space.objects.filter(id=model.id, state=State.QUEUEING).update(state=State.BUILDING)
    indexing.wake(CHUNK)
    return model


@transaction.atomic
def switch_if_whole() -> None:
    building = Space.objects.select_for_update().filter(state=State.BUILDING).first()
    if building and not IndexJob.objects.filter(space=building).exists():
        _retire(State.ACTIVE)
        Space.objects.filter(id=building.id).update(state=State.ACTIVE)


def drop_retired() -> None:
    for space in Space.objects.filter(retired_at__lt=timezone.now() - GRACE):
        if not database.rows(_DROP, [space.id]):
            IndexJob.objects.filter(space=space).delete()
            space.delete()


def _space_for_configured() -> spaces.Model:
    active = spaces.active()
    with transaction.atomic():
        # Waits for the writes that queued for the old space alone. Those that follow see the new one.
        database.rows("LOCK TABLE memory_indexjob IN SHARE ROW EXCLUSIVE MODE")
        coming = spaces.in_state(State.QUEUEING, State.BUILDING)
        if coming and spaces.is_configured(coming[0]):
            return coming[0]
        _retire(State.QUEUEING, State.BUILDING)
        if spaces.is_configured(active):
            return active
        spaces.create(State.QUEUEING)
        return spaces.in_state(State.QUEUEING)[0]


def _retire(*states: str) -> None:
    Space.objects.filter(state__in=states).update(state=State.RETIRED, retired_at=timezone.now())
