"""Installs PostgreSQL, pgvector and Valkey from conda-forge into the cache that installations share."""

import asyncio
import fcntl
import hashlib
import os
import platform
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hypha_site import home
from hypha_site.home import StartError

LOCK = Path(__file__).with_name("linux-64.lock")
SPECS = ["postgresql 18.*", "pgvector", "valkey-server"]


class Package(NamedTuple):
    path: str
    sha256: str
    size: int


def find(program: str) -> Path:
    """The program's path, after a download if this is the first start on the machine."""
    # Paths are compiled into the programs, so a prefix is built in place and each lock gets its own.
    prefix = home.CACHE / f"servers-{hashlib.sha256(LOCK.read_bytes()).hexdigest()[:8]}"
    finished = prefix / "finished"
    try:
        if not finished.exists():
            with _alone_in_cache():
                if not finished.exists():
                    asyncio.run(_install(prefix))
                    finished.touch()
    except OSError as error:
        raise StartError(f"Hypha cannot keep downloads in {home.CACHE} ({error.strerror}): set HYPHA_CACHE.") from error
    return prefix / "bin" / program


@contextmanager
def _alone_in_cache() -> Iterator[None]:
    # Under root the servers run as another user, who must be able to read them whatever root's umask is.
    umask = os.umask(0o022)
    try:
        home.CACHE.mkdir(parents=True, exist_ok=True)
        with (home.CACHE / "servers.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    finally:
        os.umask(umask)


async def _install(prefix: Path) -> None:
    import rattler

    channel = rattler.Channel(os.environ.get("HYPHA_CONDA_CHANNEL", "conda-forge")).base_url
    packages = _locked() if (sys.platform, platform.machine()) == ("linux", "x86_64") else await _solved(channel)
    shutil.rmtree(prefix, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=home.CACHE) as scratch:
        archives = await download(channel, packages, Path(scratch))
        records = [await rattler.RepoDataRecord.from_package_archive(archive) for archive in archives]
        await rattler.install(records, prefix, cache_dir=Path(scratch, "unpacked"), show_progress=False)


def _locked() -> list[Package]:
    rows = (line.split() for line in LOCK.read_text().splitlines() if not line.startswith("#"))
    return [Package(path, sha256, int(size)) for path, sha256, size in rows]


async def _solved(channel: str) -> list[Package]:
    import rattler
    from rattler.exceptions import GatewayError, SolverError

    try:
        records = await rattler.solve([channel], SPECS, virtual_packages=rattler.VirtualPackage.detect())
    except (GatewayError, SolverError) as error:
        raise _cannot_download(str(error).splitlines()[0]) from error
    return [Package(f"{r.subdir}/{r.file_name}", (r.sha256 or b"").hex(), r.size or 0) for r in records]


async def download(channel: str, packages: list[Package], folder: Path) -> list[Path]:
    import httpx

    progress = Progress(sum(package.size for package in packages))
    client = httpx.AsyncClient(
        base_url=channel,
        follow_redirects=True,
        timeout=httpx.Timeout(60, connect=10, pool=None),
        limits=httpx.Limits(max_connections=6),
    )

    async def fetch(package: Package) -> Path:
        content = bytearray()
        async with client.stream("GET", package.path) as response:
            if not response.is_success:
                raise _cannot_download(f"{package.path} was answered with {response.status_code}")
            async for chunk in response.aiter_bytes():
                content += chunk
                progress.advance(len(chunk))
        return _checked_archive(package, content, folder)

    try:
        async with client, asyncio.TaskGroup() as group:
            downloads = [group.create_task(fetch(package)) for package in packages]
    except* (httpx.HTTPError, StartError) as failures:
        first = failures.exceptions[0]
        raise first if isinstance(first, StartError) else _cannot_download(str(first) or "timed out") from None
    return [finished.result() for finished in downloads]


def _checked_archive(package: Package, content: bytearray, folder: Path) -> Path:
    if hashlib.sha256(content).hexdigest() != package.sha256:
        raise _cannot_download(f"{package.path} does not match its checksum")
    archive = folder / Path(package.path).name
    archive.write_bytes(content)
    return archive


def _cannot_download(cause: str) -> StartError:
    return StartError(
        f"The first start downloads PostgreSQL and Valkey, and that failed ({cause}): "
        "check the network, or set DATABASE_URL and REDIS_URL to servers of your own."
    )


class Progress:
    """A line for each tenth of a download, which reads the same in a terminal and in a log."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.done = 0
        print(f"Downloading PostgreSQL and Valkey ({total / 1e6:.0f} MB, once) into {home.CACHE}", flush=True)

    def advance(self, size: int) -> None:
        before, self.done = self.done, self.done + size
        if (tenths := 10 * self.done // self.total) > 10 * before // self.total:
            print(f"  {10 * tenths}%", flush=True)
