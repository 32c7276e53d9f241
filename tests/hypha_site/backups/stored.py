"""A small installation with something of everything, and the checks that it has survived.

`stored.zip` is its backup, which every later release must open. To make that again, after migrations are rewritten:

    .venv/bin/python -m tests.hypha_site.backups.stored
"""

import shutil
from pathlib import Path

from tests.installation import until
from tests.live import Live
from tests.scripts import call, pack, say
from tests.world import ok

STORED = Path(__file__).with_name("stored.zip")
ANA = {"userId": "ana"}
SCRIPTS = {"Refund.": (call("refund", amount=900), say("Refunded."))}


def installation(**options):
    made = Live(**options)
    made.shop.scripts.update(SCRIPTS)
    return made


def fill(live):
    """Leaves one run completed, and one waiting for approval of its refund."""
    owner = live.client("owner")
    ok(owner.post("/packs", json=pack(agent={"instructions": "Refund."})))
    session = live.open("support", "ana")
    assert live.answer(live.submit(session), "reject")["status"] == "completed"
    ok(owner.post(f"/sessions/{session}/artifacts", params={"path": "note.txt"}, content="Grüße"))
    tea, bakery = (remember(owner, text).json()["id"] for text in ("Likes tea\tand\n\\jam", "Owns a bakery"))
    ok(owner.post(f"/memories/{tea}/verify"))
    ok(owner.post(f"/memories/{bakery}/invalidate", json={"reason": "Untrue"}))
    ok(owner.post("/memories", json={"scope": {"userId": "ben"}, "content": "Awaits review"}))
    until(lambda: not ok(owner.get("/memory-index"))["pending"], "the index")
    return live.submit(live.open("support", "ben"))


def remember(client, content):
    return client.post("/memories", json={"scope": ANA, "content": content})


def check(live):
    app = live.app
    (hit,) = ok(app.post("/retrievals", json={"scope": ANA, "query": "a favourite hot drink"}))["results"]
    assert (hit["memory"]["content"], hit["memory"]["humanVerified"]) == ("Likes tea\tand\n\\jam", True)
    assert remember(app, "Owns a bakery").json()["code"] == "MEMORY_TOMBSTONED"
    assert remember(app, "Keeps bees").status_code == 201
    waiting, completed = ok(app.get("/runs"))["results"]
    assert ok(live.operator.post(f"/runs/{completed['id']}/replay"))["identical"]
    (file,) = ok(app.get(f"/sessions/{completed['sessionId']}/artifacts"))["results"]
    assert app.get(f"/artifacts/{file['id']}/content").content.decode() == "Grüße"
    # The approval may have been given and acted on since the backup, so it alone does not send the refund.
    until(lambda: "run.resumed" in [event["type"] for event in live.events(waiting)], "the run to be taken up")
    asking = live.answer(live.read(waiting), "approve")
    assert ([approval["kind"] for approval in asking["approvals"]], live.shop.calls()) == (["retry"], [])
    assert live.command("verify").startswith("Every chain is intact. Runs: 2.")


if __name__ == "__main__":
    with installation() as source:
        fill(source)
        source.command("backup", str(source.home / "backup.zip"))
        shutil.copyfile(source.home / "backup.zip", STORED)
    print(f"Wrote {STORED}.")
