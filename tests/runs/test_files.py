import pytest

from runs import artifacts
from tests.scripts import ALLOW_ALL, call, say, together
from tests.world import ok

SKILL = {"name": "tone", "description": "How we write.", "body": "Be brief.", "files": {"examples.md": "Hi."}}


def upload(client, session, path, content):
    return client.post(f"/sessions/{session}/artifacts?path={path}", content, content_type="application/octet-stream")


def test_a_skill_is_named_in_the_prompt_and_loaded_on_demand(world):
    world.publish(skills=[SKILL])
    loads = [call("load_skill", name="tone", **file) for file in ({}, {"file": "examples.md"}, {"file": "../x"})]
    world.say("Hi", together(*loads), say("Done"))
    instructions = world.model.requests[0].prompt.instructions
    assert ("- tone: How we write." in instructions, "Be brief" in instructions) == (True, False)
    assert world.told[:2] == ["Be brief.\n\n[The skill's files: examples.md.]", "Hi."]
    assert world.told[2].startswith("There is no such file.")


def test_an_upload_is_read_and_what_is_written_is_downloaded(world, api):
    world.publish(files=True, policy=[ALLOW_ALL])
    me = api("user", user_id="c_7")
    ok(upload(me, world.session, "in/notes.txt", "Grüße".encode("utf-8-sig")))
    writes = [call("write_file", path="./out.html", text=text) for text in ("old", "<b>new</b>")]
    world.say("Hi", call("read_file", path="in//notes.txt"), *writes, call("list_files"), say("Done"))
    assert world.told[0] == "Grüße"
    assert world.told[-1] == '[{"path":"in/notes.txt","size":10},{"path":"out.html","size":10}]'
    written = ok(me.get(f"/sessions/{world.session}/artifacts"))["results"][0]
    download = me.get(f"/artifacts/{written['id']}/content")
    assert (download.getvalue(), download["Content-Disposition"]) == (b"<b>new</b>", 'attachment; filename="out.html"')
    assert api("user", user_id="c_70").get(f"/artifacts/{written['id']}/content").status_code == 404


def test_writing_a_file_is_governed_and_a_pack_without_files_has_no_such_tool(world):
    world.publish()
    world.say("Hi", call("list_files"), say("Done"))
    assert "no tool called 'list_files'" in world.told[0]
    world.publish(version="2", files=True)
    assert world.say("Hi", call("write_file", path="a", text="b"))["approvals"][0]["tool"] == "write_file"


@pytest.mark.parametrize("path", ["../x", "/etc/passwd", "a/../../x", "..\\x", ""])
def test_no_path_leads_out_of_the_workspace(world, path):
    world.publish(files=True, policy=[ALLOW_ALL])
    world.say("Hi", together(call("write_file", path=path, text="x"), call("read_file", path=path)), say("Done"))
    assert [text[:18] for text in world.told] == ["A path is relative"] * 2


def test_a_workspace_is_its_session_s_alone_and_has_a_limit(world, monkeypatch):
    world.publish(files=True)
    theirs = ok(upload(world.app, world.open(), "secret.txt", b"theirs"))
    world.say("Hi", together(call("read_file", path="secret.txt"), call("read_artifact", id=theirs["id"])), say("Done"))
    assert world.told == ["There is no such file."] * 2
    monkeypatch.setattr(artifacts, "MAX_SESSION_BYTES", 5)
    assert upload(world.app, world.session, "big", b"123456").json()["code"] == "WORKSPACE_FULL"


def test_an_idempotency_key_does_not_stand_for_an_upload_to_another_path(world):
    world.publish()
    url, options = (
        f"/sessions/{world.session}/artifacts?path=",
        {"content_type": "text/plain", "HTTP_IDEMPOTENCY_KEY": "k"},
    )
    assert [world.app.post(url + path, b"x", **options).status_code for path in "aab"] == [201, 201, 409]
