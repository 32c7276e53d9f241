"""Fills an installation's disk while it works, frees it, and checks that all that was acknowledged is still there.

    sudo .venv/bin/python -m benchmarks.full_disk

It mounts a small tmpfs of its own for the home, which takes root.
"""

import errno
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.live import Live
from tests.security.outages import Customer


@contextmanager
def small_disk():
    with tempfile.TemporaryDirectory(prefix="hypha-disk-") as folder:
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m,mode=711", "tmpfs", folder], check=True)
        try:
            yield Path(folder)
        finally:
            # Processes that were just killed may still hold a file.
            subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    with path.open("ab", buffering=0) as ballast:
        try:
            for _ in range(256 * 256):
                ballast.write(bytes(4096))
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise


def main():
    with small_disk() as disk:
        tempfile.tempdir = str(disk)
        hypha = Live()
        tempfile.tempdir = None
        with hypha:
            customer = Customer(hypha)
            for outage in (1, 2):
                customer.work(rounds=5)
                fill(disk / "ballast")
                # The first time some writes are refused. The second, PostgreSQL also has to start without room.
                if outage == 2:
                    hypha.kill("postgres")
                customer.work(rounds=300, seconds=20)
                (disk / "ballast").unlink()
                customer.check()
                print(f"outage {outage}: nothing lost; so far {dict(customer.answers)}", flush=True)


if __name__ == "__main__":
    main()
