import asyncio
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from hypha_site.embedded.programs import Package, download
from hypha_site.home import StartError

CONTENT = bytes(range(256)) * 8192
PACKAGE = Package("noarch/thing.conda", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT))


@pytest.fixture
def fetch(tmp_path):
    (tmp_path / "noarch").mkdir()
    (tmp_path / PACKAGE.path).write_bytes(CONTENT)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as channel:
        threading.Thread(target=channel.serve_forever, args=[0.01]).start()
        yield lambda package: asyncio.run(download(f"http://127.0.0.1:{channel.server_port}/", [package], tmp_path))
        channel.shutdown()


def test_a_download_shows_its_progress(fetch, capsys):
    [archive] = fetch(PACKAGE)
    first, *steps = capsys.readouterr().out.splitlines()
    assert archive.read_bytes() == CONTENT
    assert first.startswith("Downloading PostgreSQL and Valkey (2 MB, once)")
    assert len(steps) > 1
    assert steps[-1].strip() == "100%"


@pytest.mark.parametrize(
    ("change", "cause"), [({"sha256": "0" * 64}, "does not match its checksum"), ({"path": "gone.conda"}, "404")]
)
def test_a_wrong_or_missing_file_is_never_kept(fetch, tmp_path, change, cause):
    with pytest.raises(StartError, match=cause):
        fetch(PACKAGE._replace(**change))
    assert list(tmp_path.glob("*.conda")) == []
