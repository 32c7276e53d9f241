"""Restarts children that die: at once the first time, and more slowly while they keep dying."""

import logging
import time
from collections.abc import Sequence
from typing import NoReturn

from hypha_site.embedded import roster
from hypha_site.embedded.child import Child

STEADY_SECONDS = 10
LONGEST_PAUSE = 8

log = logging.getLogger(__name__)


class Watch:
    def __init__(self, child: Child) -> None:
        self.child = child
        self.started = time.monotonic()
        self.pause = 0.0
        self.due: float | None = None

    def restart_if_due(self) -> bool:
        if self.child.running:
            return False
        if self.due is None:
            self.due = self._note_death()
        if time.monotonic() < self.due:
            return False
        self.due, self.started = None, time.monotonic()
        try:
            self.child.start()
        except Exception as error:
            log.error("%s could not be started: %s", self.child.name, error)
        return True

    def _note_death(self) -> float:
        if self.child.process:
            log.warning("%s ended (%s); starting it again.", self.child.name, self.child.ending)
        self.child.kill()
        now = time.monotonic()
        wait = 0.0 if now - self.started > STEADY_SECONDS else self.pause
        self.pause = min(max(2 * wait, 0.25), LONGEST_PAUSE)
        return now + wait


def keep_running(children: Sequence[Child]) -> NoReturn:
    watches = [Watch(child) for child in children]
    while True:
        time.sleep(0.1)
        for watch in watches:
            if watch.restart_if_due():
                roster.write(children)
