import time

from hypha_site.embedded.child import Child, family_of, is_alive, stop
from hypha_site.embedded.supervisor import Watch
from tests.installation import until


class Script(Child):
    def __init__(self, script):
        super().__init__("script")
        self.script = script

    def start(self):
        self._spawn(["sh", "-c", self.script])


def test_a_child_that_keeps_dying_is_restarted_more_and_more_slowly(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    child, restarts = Script("exit 1"), []
    child.start()
    watch = Watch(child)
    while len(restarts) < 8:
        if child.process:
            child.process.wait()
        if watch.restart_if_due():
            restarts.append(now[0])
        else:
            now[0] += 0.25
    child.process.wait()
    assert restarts == [0, 0.25, 0.75, 1.75, 3.75, 7.75, 15.75, 23.75]


def test_a_child_that_will_not_stop_is_killed_with_what_it_started():
    child = Script("trap '' TERM; sleep 60 & wait")
    child.start()
    family = until(lambda: len(found := family_of(child.process.pid)) == 2 and found)
    stop([child], seconds=0.1)
    assert not any(map(is_alive, family))
