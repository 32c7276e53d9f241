import json

import pytest
from django.db import DatabaseError, transaction
from django.test import Client

from access import keys, people
from access.models import AdminAction, ApiKey
from access.principals import Principal, Role
from hypha_core import jsontext
from memory.models import IndexJob
from runs import pins
from runs.models import ToolPin
from tests.world import ok

SYSTEM = Principal.system("default")


def audit(owner, query=""):
    lines = ok(owner.get(f"/audit{query}"))["results"][::-1]
    return [(line["actor"], line["action"], line["subject"], line["detail"]) for line in lines]


def test_keys_and_people_are_audited_without_a_users_id(api):
    owner = api("owner")
    key, _ = keys.create(owner.principal, "for-c_7", Role.USER, user_id="c_7")
    keys.revoke(owner.principal, key.id)
    people.add(owner.principal, "ana", {Role.OPERATOR})
    people.change(owner.principal, "ana", {Role.REVIEWER}, active=False)
    people.reset_password(owner.principal, "ana")
    assert [line[1:] for line in audit(owner, "?actor=key:owner")] == [
        ("key.created", str(key.id), {"role": "user", "writesWideMemory": False}),
        ("key.revoked", str(key.id), {}),
        ("person.added", "ana", {"roles": ["operator"]}),
        ("person.changed", "ana", {"roles": ["reviewer"], "active": False}),
        ("password.reset", "ana", {}),
    ]


def test_sign_ins_are_audited_and_a_name_that_is_nobodys_is_not_kept(api):
    password, browser = people.add(Principal.system("acme"), "audited", {Role.OWNER}), Client(REMOTE_ADDR="127.0.0.9")
    for username, typed in [(password, "audited"), ("audited", "wrong"), ("audited", password)]:
        browser.post("/sign-in", {"username": username, "password": typed})
    browser.post(
        "/password", {"old_password": password, "new_password1": "q" + password, "new_password2": "q" + password}
    )
    address = {"address": "127.0.0.9"}
    assert audit(api("owner", tenant="acme"))[1:-1] == [
        ("anonymous", "sign_in.failed", "audited", address),
        ("person:audited", "sign_in.succeeded", "audited", address),
        ("person:audited", "password.changed", "audited", {}),
    ]
    assert audit(api("owner"), "?action=sign_in.failed") == [("anonymous", "sign_in.failed", "", address)]
    assert b"password.changed" in browser.get("/admin/access/adminaction/").content


def test_an_operators_actions_are_audited_once_each(world, api):
    first, _, second = world.publish(), world.publish(), world.publish(version="2")
    ok(world.operator.post("/packs/support/rollback", {"version": "1"}))
    for on in (False, False, True):
        ok(world.operator.post("/tool-switches", {"pack": "support", "tool": "refund", "on": on}))
    for description in ("Adds.", "Subtracts."):
        pins.observe("default", "sums", "add", drifted := {"description": description, "input": {}, "output": None})
    ok(world.operator.post(f"/pins/{ToolPin.objects.get().id}/acceptance", {"hash": jsontext.content_hash(drifted)}))
    ok(world.app.post("/memories", {"scope": {"userId": "c_7"}, "content": "Likes tea"}))
    IndexJob.objects.update(attempts=10, due_at=None)
    assert ok(world.operator.post("/memory-index/discard", {})) == {"count": 1}
    assert [line[1:] for line in audit(api("owner"), "?actor=key:operator")] == [
        ("pack.published", "support", {"version": "1", "hash": first["hash"]}),
        ("pack.published", "support", {"version": "2", "hash": second["hash"]}),
        ("pack.rolled_back", "support", {"version": "1"}),
        ("tool.switched", "refund", {"pack": "support", "on": False}),
        ("tool.switched", "refund", {"pack": "support", "on": True}),
        ("drift.accepted", "add", {"connection": "sums", "hash": jsontext.content_hash(drifted)}),
        ("dead_letters.discarded", "memory-index", {"count": 1}),
    ]


def test_import_export_and_erasure_are_audited_without_the_user(api):
    owner = api("owner")
    job = ok(owner.post("/imports?userId=c_7", b"content\nLikes tea\n", content_type="text/csv"))
    assert owner.get("/export?userId=c_7").status_code == 200
    erasure = ok(owner.post("/erasures", {"userId": "c_7"}))
    assert [line[1:] for line in audit(owner)[1:]] == [
        ("import.accepted", job["id"], {"rows": 1, "dryRun": False}),
        ("export.started", "user", {"format": "jsonl"}),
        ("erasure.requested", erasure["id"], {}),
    ]
    assert "c_7" not in json.dumps(audit(owner))


def test_an_action_that_cannot_be_audited_does_not_happen(db, monkeypatch):
    monkeypatch.setattr(AdminAction.objects, "create", lambda **_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        keys.create(SYSTEM, "unseen", Role.APP)
    assert not ApiKey.objects.exists()


@pytest.mark.parametrize("tamper", [lambda rows: rows.update(actor="somebody"), lambda rows: rows.delete()])
def test_the_database_lets_no_line_change(db, tamper):
    keys.create(SYSTEM, "seen", Role.APP)
    with pytest.raises(DatabaseError, match="Cannot update or delete"), transaction.atomic():
        tamper(AdminAction.objects.all())
