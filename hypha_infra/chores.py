"""The sweeper: periodic work that every worker process offers to do, so that there is no scheduler to lose.

An app declares chores in its `tasks.py`. Several workers may run one chore at once, so a chore claims its rows
(`FOR UPDATE SKIP LOCKED`), and hands anything slow to a Celery task.
"""

import logging
import threading
import time
from collections.abc import Callable

from hypha_infra import database

Chore = Callable[[], object]
TICK_SECONDS = 0.25

log = logging.getLogger(__name__)
_periods: dict[Chore, float] = {}


def every(seconds: float) -> Callable[[Chore], Chore]:
    def declare(chore: Chore) -> Chore:
        _periods[chore] = seconds
        return chore

    return declare


def sweep_until(stopped: threading.Event) -> None:
    due: dict[Chore, float] = {}
    while not stopped.wait(TICK_SECONDS):
        for chore, seconds in _periods.items():
            if due.get(chore, 0) <= time.monotonic():
                due[chore] = time.monotonic() + seconds
                _attempt(chore)


def _attempt(chore: Chore) -> None:
    try:
        chore()
    except Exception:
        log.exception("The chore %s failed, and will be tried again.", chore.__name__)
    finally:
        database.release()
