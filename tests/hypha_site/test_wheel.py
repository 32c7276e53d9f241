import sys
import zipfile
from pathlib import Path

import httpx
from hatchling.builders.wheel import WheelBuilder

from tests.servers import external_servers

CHECKOUT = Path(__file__).parents[2]


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file() and path.suffix != ".pyc"}


def test_a_wheel_holds_the_whole_product_and_serves_it_without_writing_beside_it(servers, install, tmp_path):
    [wheel] = WheelBuilder(str(CHECKOUT)).build(directory=str(tmp_path), versions=["standard"])
    unpacked = tmp_path / "site-packages"
    zipfile.ZipFile(wheel).extractall(unpacked)
    packages = [marker.parent.name for marker in CHECKOUT.glob("*/__init__.py")]
    for package in set(packages) - {"benchmarks", "tests"}:
        assert files_in(CHECKOUT / package) <= files_in(unpacked / package)
    for assets in ("static", "templates"):
        assert files_in(CHECKOUT / assets) == files_in(unpacked / "hypha_site" / assets)

    # Python looks beside a script first, so this runs the unpacked code and not the checkout's.
    (unpacked / "hypha").write_text("from hypha_site.cli import main; main()")
    (unpacked / "hypha_site" / "static" / "unpacked.txt").write_text("from the wheel")
    before = files_in(unpacked)
    hypha = install(program=[sys.executable, str(unpacked / "hypha")], env=external_servers(2)).start()
    assert set(hypha.children) == {"web", "runs", "indexing"}
    with httpx.Client(base_url=hypha.url, trust_env=False) as web:
        assert web.get("/static/unpacked.txt").text == "from the wheel"
        assert web.get("/static/admin/js/core.js").status_code == 200
        assert "<form" in web.get("/sign-in").text
    assert files_in(unpacked) == before
