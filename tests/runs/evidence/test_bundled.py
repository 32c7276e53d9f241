"""The bundled packs as a new installation runs them: with no model, on their own scripts."""

import pytest

from access.principals import Principal
from domainpacks import bundled, loader, publishing
from tests.world import ok


@pytest.fixture
def start(world, monkeypatch):
    monkeypatch.setattr(bundled, "REHEARSAL_SECONDS", 0)
    world.deploy(models={})
    for folder in bundled.folders():
        publishing.publish(Principal.system("default"), loader.load(folder))

    def start(pack):
        world.session = world.open(pack)
        return world.say("Please help.")

    return start


def passes_with_its_own_cases(world, run):
    ok(world.operator.post(f"/runs/{run['id']}/cases"))
    results = ok(world.operator.get(f"/packs/{run['pack']}/versions/{run['packVersion']}/tests"))
    files = list((bundled.FOLDER / run["pack"] / "cases").iterdir())
    return (results["passed"], results["failed"]) == (len(files) + 1, 0)


def test_support_refunds_once_a_person_approves(world, start):
    run = world.answer(start("sample-support"), "approve")
    assert world.events(run, "effect.finished")[-1]["result"] == {"order": "A-1001", "refunded": 120}
    assert passes_with_its_own_cases(world, run)


def test_research_loads_its_skill_asks_its_mcp_server_and_files_a_briefing(world, start):
    run = start("sample-research")
    results = {each["call"]: each["result"] for each in world.events(run, "effect.finished")}
    assert results[1].startswith("1. Search")
    assert [note["id"] for note in results[2]["notes"]] == run["output"]["sources"]
    assert "31 of those teapots" in results[3]["text"]
    (file,) = ok(world.app.get(f"/sessions/{world.session}/artifacts"))["results"]
    assert file["path"] == run["output"]["file"]
    assert passes_with_its_own_cases(world, run)


def test_a_document_is_revised_and_approved(world, start):
    run = world.answer(start("sample-document-approval"), "revise", reason="Shorter.")
    assert run["approvals"][0]["reason"].endswith("We are closed on Monday. Monday's orders go out on Tuesday.")
    run = world.answer(run, "approve")
    assert run["output"] == "We are closed on Monday. Monday's orders go out on Tuesday."
    assert passes_with_its_own_cases(world, run)
