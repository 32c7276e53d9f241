import errno
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.installation import until
from tests.live import Live
from tests.security.outages import Customer
from tests.world import ok


def test_a_file_and_its_folders_are_on_disk_before_it_is_acknowledged(world, monkeypatch, settings):
    world.publish()
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda descriptor: (synced.append(os.fstat(descriptor).st_ino), fsync(descriptor)))
    ok(world.app.post(f"/sessions/{world.session}/artifacts?path=a.json", ["kept"]))
    (file,) = Path(settings.MEDIA_ROOT, "sessions", world.session).iterdir()
    assert synced == [path.stat().st_ino for path in (file, *file.parents[:4])]
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_a_full_disk_refuses_a_file_and_keeps_no_part_of_it(world, monkeypatch, settings):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    world.publish()
    path = f"/sessions/{world.session}/artifacts"
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        refused = world.app.post(f"{path}?path=a.json", ["lost"])
    assert (refused.status_code, refused.json()["code"], ok(world.app.get(path))["results"]) == (503, "DISK_FULL", [])
    assert list(Path(settings.MEDIA_ROOT, "sessions", world.session).iterdir()) == []
    stored = ok(world.app.post(f"{path}?path=a.json", ["kept"]))
    assert world.app.get(f"/artifacts/{stored['id']}/content").getvalue() == b'["kept"]'


def test_nothing_that_was_acknowledged_is_lost_with_the_database():
    with Live(lease_seconds=2) as hypha:
        customer = Customer(hypha)
        customer.work(rounds=2)
        with ThreadPoolExecutor() as pool:
            working = pool.submit(customer.work, rounds=10)
            until(lambda: customer.answers[201] > 10, "writes to be under way")
            hypha.kill("postgres")
            working.result()
        assert customer.answers[503]
        customer.check()
