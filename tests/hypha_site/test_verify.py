import pytest
from django.core.management import CommandError, call_command
from django.db import transaction

from hypha_infra import database
from memory.models import Scope
from tests.memory.store import Store
from tests.scripts import say


def test_verify_names_each_chain_that_was_altered_cut_or_emptied(world, api, capsys):
    altered, cut, emptied, _ = (world.say("Hello", say("Hi"))["id"] for _ in range(4))
    store = Store(api)
    store.invalidate(store.add("Keeps a zebu", index=False))
    call_command("verify")
    assert capsys.readouterr().out == "Every chain is intact. Runs: 4. Memory scopes: 1.\n"
    with transaction.atomic():
        database.rows("SET LOCAL session_replication_role = replica")
        database.rows("UPDATE runs_event SET body = replace(body, 'Hello', 'Bye') WHERE run_id = %s", [altered])
        database.rows("DELETE FROM runs_event WHERE run_id = %s AND seq > 2 OR run_id = %s", [cut, emptied])
        database.rows("UPDATE memory_auditentry SET status = 'active' WHERE seq = 2")
        with pytest.raises(CommandError) as refused:
            call_command("verify")
        transaction.set_rollback(True)
    assert str(refused.value).splitlines()[1:] == [
        f"Run {altered} breaks at event 1.",
        f"Run {cut} breaks at event 3.",
        f"Run {emptied} breaks at event 1.",
        f"Scope {Scope.objects.get().id} breaks at entry 2.",
    ]
