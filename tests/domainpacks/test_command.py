import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from access import people
from access.models import Person
from access.principals import Principal, Role
from domainpacks import editors
from domainpacks.models import PackVersion
from tests.domainpacks.samples import AGENT, SUPPORT


def pack(*arguments, **options):
    call_command("pack", *map(str, arguments), stdout=(out := StringIO()), **options)
    return out.getvalue().strip()


def test_init_check_and_schema_need_no_database(tmp_path):
    path = tmp_path / "Help Desk"
    pack("init", path)
    assert len((path / "pack.yaml").read_text().splitlines()) == 10
    assert pack("check", path).startswith("help-desk 0.1.0 is valid: sha256:")
    assert json.loads(pack("schema")) == editors.schema()
    with pytest.raises(CommandError, match="already holds a pack"):
        pack("init", path)


def test_check_prints_each_fault_and_fails(folder):
    path = folder({"pack.yaml": AGENT + "polcy: []"})
    with pytest.raises(CommandError, match="has 1 fault"):
        pack("check", path, stderr=(errors := StringIO()))
    assert errors.getvalue() == f"{path}/pack.yaml:4: polcy: Unknown key. Did you mean 'policy'?\n"


def test_a_folder_is_published_compared_and_rolled_back(db, deployed, folder):
    path = folder({"pack.yaml": SUPPORT})
    assert pack("publish", path).split()[-1] == pack("check", path).split()[-1]
    edited = SUPPORT.replace("1.0.0", "2").replace("policy:", "policy:\n  - {when: true, effect: review}")
    folder(
        {
            "pack.yaml": edited.replace("Help customers.", '"Help customers.\\nBe kind."').replace(
                "irreversible", "write"
            )
        }
    )
    changes = pack("diff", path)
    assert [line[:48] for line in changes.split("\n")] == [
        '~ version: "1.0.0" -> "2"',
        *("~ agent.instructions:", "    @@ -1 +1,2 @@", "     Help customers.", "    +Be kind."),
        '~ tools.refund.sideEffect: "irreversible" -> "wr',
        '+ policy[0]: {"when":"true","effect":"review","r',
    ]
    pack("publish", path)
    assert pack("diff", "support@1.0.0", "support@2") == changes
    assert pack("rollback", "support", "1.0.0") == "New runs get support 1.0.0."
    assert "New runs still get support 1.0.0" in pack("publish", path)


def test_the_admin_shows_a_version_as_text_and_changes_nothing(db, client, folder):
    pack("publish", folder({"pack.yaml": AGENT.replace("Help.", "<script>Help.")}))
    people.add(Principal.system("default"), "night-shift", [Role.OPERATOR])
    client.force_login(Person.objects.get())
    page = f"/admin/domainpacks/packversion/{PackVersion.objects.get().id}/change/"
    assert "&lt;script&gt;Help." in client.get(page).text
    assert "support 1.0.0" in client.get("/admin/domainpacks/currentversion/").text
    assert client.post(page, {"version": "2"}).status_code == 403
