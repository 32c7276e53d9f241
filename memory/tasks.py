from celery import shared_task

from hypha_infra import chores
from memory import changes, indexing, reindexing, snapshots, working


@shared_task(name="memory.index")
def index() -> None:
    indexing.drain()


@chores.every(2)
def wake_for_due_jobs() -> None:
    """For a lost message, a lease that has ended or a retry whose time has come."""
    if indexing.is_due():
        indexing.wake(1)


chores.every(2)(reindexing.switch_if_whole)
chores.every(5)(reindexing.drop_retired)
chores.every(5)(snapshots.count_uses)
chores.every(10)(changes.purge_leftovers)
chores.every(60)(working.drop_lapsed)
