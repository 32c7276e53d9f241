import re

import pytest

from hypha_site.dashboard import listings, run_tabs, urls
from runs.models import Event, Run
from tests.runs.remembering import fact, mind  # noqa: F401
from tests.scripts import call, say
from tests.shop import DROP, Status


def decide(desk, run, decision, **fields):
    return desk().press(f"/approvals/{run['approvals'][0]['id']}/decide", decision=decision, **fields)


def listed(client, **filters):
    return re.findall(r'id="run-([\w-]+)"', client.get("/runs", filters).content.decode())


def test_an_effect_shows_its_rule_decision_and_receipt(world, desk, shop):
    shop.answer("refund", {"paid": "r-77"})
    run = world.say("Refund", call("refund", amount=900), say("Done."))
    assert "not JSON" in decide(desk, run, "approve", arguments="{amount")
    assert "a JSON object" in decide(desk, run, "approve", arguments="")
    assert decide(desk, run, "approve", arguments='{"amount": 40}', reason="Only the lid.") == "Recorded: approve. ×"
    assert "closed" in decide(desk, run, "reject")
    world.settle(run)
    shown = desk().text(f"/runs/{run['id']}", tab="effects")
    assert "by default-owner, who edited the arguments: Only the lid. allow tool.name ==" in shown
    assert '"paid": "r-77"' in shown
    assert shop.calls("refund") == [{"amount": 40}]


def test_arguments_that_were_left_alone_are_not_an_edit(world, desk):
    run = world.say("Refund", call("refund", amount=10**30), say("Done."))
    decide(desk, run, "approve", arguments=f'{{\r\n  "amount": {10**30}\r\n}}')
    assert "arguments" not in world.events(run, "approval.decided")[0]


def test_settling_an_unknown_outcome(world, desk, shop):
    shop.answer("refund", DROP)
    run = world.say("Refund", call("refund", amount=5), say("Done."))
    assert "Did refund take effect?" in desk().text("/approvals", kind="unknown_outcome")
    assert "Quarantined runs 1" in desk().text("/overview")
    assert listed(desk(), state="Quarantined") == [run["id"]]
    decide(desk, run, "happened", result='{"paid": true}')
    assert (world.settle(run)["status"], world.told, len(shop.calls())) == ("completed", ['{"paid":true}'], 1)


def test_retrying_a_call_that_needed_a_person(world, desk, shop):
    shop.answer("lookup", Status(401), {"found": 1})
    run = world.say("Look", call("lookup"), say("Done."))
    assert "Try lookup again?" in desk().text("/approvals")
    decide(desk, run, run["approvals"][0]["choices"][0])
    assert (world.settle(run)["status"], world.told) == ("completed", ['{"found":1}'])


def test_steering_a_workflow_by_decision_signal_and_hand(world, desk):
    states = {
        "ask": {"person": {"prompt": "Well?", "choices": ["yes", "no"]}, "next": [{"to": "wait"}]},
        "wait": {"signal": {"name": "paid"}, "next": [{"to": "done", "by": "operator"}]},
        "done": {"end": {"output": "data.wait"}},
    }
    world.publish(workflow={"start": "ask", "states": states})
    run, me = world.say("Go"), desk()
    page = f"/runs/{run['id']}"
    decide(desk, run, "yes")
    assert "Send paid" in me.text(page)
    me.press(f"{page}/signal", name="paid", data='{"sum": 3}')
    assert "Move to done" in me.text(page)
    assert "Send paid" not in me.text(page)
    me.press(f"{page}/transition", source="wait", to="done")
    assert world.settle(run)["output"] == {"sum": 3}


def test_cancelling_forking_saving_and_evaluating(world, desk):
    run, me = world.say("Refund", call("refund", amount=900)), desk()
    page = f"/runs/{run['id']}"
    me.press(f"{page}/cancel")
    assert world.settle(run)["status"] == "cancelled"
    fork = me.press(f"{page}/fork", input="Never mind")
    world.model.replies.append(say("Very well."))
    world.work()
    assert re.search("differs.*Input Refund Input Never mind.*Very well", me.text(fork))
    fork = fork.partition("?")[0]
    assert fork[-8:] in me.text(page, tab="forks")
    me.press(f"{fork}/save-case", name="Changes of mind")
    assert re.search("1 passed, 0 failed.*Changes of mind", me.text("/packs/support/tests"))
    (case,) = world.operator.get("/cases").json()["results"]
    assert b"Never mind" in me.get(f"/cases/{case['id']}").getvalue()
    me.press(f"/cases/{case['id']}/delete")
    assert "no saved case" in me.text("/packs/support/tests")
    assert me.press(f"{page}/evaluate", expect='{"status": "completed"}').startswith("failed status")


def test_filters_and_a_search_that_goes_on_where_it_stopped(world, desk, monkeypatch):
    old = world.say('A "crème" jug', say("Sorry."))["id"]
    other = world.say("Refund", call("refund", amount=900), session=world.open(user="c_8"))["id"]
    new, me = world.say("A plate", say("It is a JUG."))["id"], desk()
    assert listed(me) == [new, other, old]
    assert listed(me, q="jug") == [new, old]
    assert listed(me, q='"crème"') == listed(me, q=old[-8:]) == [old]
    assert listed(me, status="waiting") == listed(me, userId="c_8", pack="support") == [other]
    assert listed(me, q=world.session) == [new, old]
    assert listed(me, until="2020-01-01") == listed(me, pack="other") == listed(me, q="%") == []
    assert me.get("/runs", {"q": old}).url == f"/runs/{old}"
    assert me.get("/runs", {"status": "lost"}).status_code == 400
    assert ("Refund" in me.text("/sessions", q="c_8"), "Refund" in me.text("/sessions", q="c_7")) == (True, False)
    monkeypatch.setattr(listings, "SEARCHED", 2)
    assert (listed(me, q="jug"), me.get("/runs?q=jug").context["older"].hex) == ([new], other.replace("-", ""))
    assert listed(me, q="jug", before=other) == [old]


def test_a_long_timeline_is_shown_a_window_at_a_time(world, desk, monkeypatch):
    monkeypatch.setattr(run_tabs, "LINES", 4)
    run = world.say("Look", call("lookup"), say("Done."))
    pages = [desk().get(f"/runs/{run['id']}?at={at}").content.decode() for at in range(1, run["seq"] + 1, 4)]
    assert [int(seq) for page in pages for seq in re.findall(r'id="event-(\d+)"', page)] == [*range(1, run["seq"] + 1)]


@pytest.mark.parametrize("tab", run_tabs.TABS)
def test_an_erased_run_still_has_its_pages(world, desk, tab):
    run, me = world.say("My secret", call("lookup"), say("Your secret")), desk()
    pages = [f"/runs/{run['id']}?tab={tab}&detail=state", f"/sessions/{world.session}", "/runs", "/sessions"]
    assert all("secret" in me.text(page) for page in pages)
    Event.objects.update(body=None, salt=None)
    assert not any("secret" in me.text(page) for page in pages)
    assert me.text(f"/runs/{run['id']}/chain") == "chain intact"


def test_a_broken_chain_is_shown(world, desk):
    run = world.say("Hello", say("Hello."))
    head = Run.objects.get().head
    Run.objects.update(head=bytes(32))
    assert "chain broken" in desk().text(f"/runs/{run['id']}/chain")
    Run.objects.update(head=head)


def test_each_role_and_tenant_sees_only_what_it_may(mind, world, desk):  # noqa: F811
    plain = mind.hear("Nothing to note")["id"]
    run = mind.hear("I live in Lyon", fact("Lives in Lyon", "I live in Lyon"))["id"]
    (memory,) = mind.everything()
    paths = [f"/runs/{run}", f"/memory/{memory['id']}", f"/memory/scopes/{memory['scopeHash']}", f"/runs/{plain}"]
    paths += [
        f"/runs/{run}?detail=prompt",
        f"/sessions/{world.session}",
        "/packs/support",
        "/overview",
        "/settings/keys",
    ]

    def statuses(client):
        return [client.get(path).status_code for path in paths]

    assert statuses(desk("owner")) == [200] * 9
    assert statuses(desk("operator")) == [200] * 8 + [403]
    assert statuses(desk("reviewer")) == [200, 200, 200, 404, 403, 403, 403, 403, 403]
    assert statuses(desk("owner", "other")) == [404] * 7 + [200, 200]
    assert "c_7" in desk().text("/memory")
    assert not any("c_7" in desk("owner", "other").text(path) for path in ("/memory", "/runs", "/sessions"))
    assert ("Approvals" in desk().text("/memory"), "Approvals" in desk("reviewer").text("/memory")) == (True, False)
    assert ["Facts in" in desk().text("/sessions", pack=pack) for pack in ("", "memory-extraction")] == [False, True]
    assert desk("reviewer").get("/").url == "/memory"


def test_no_page_or_button_answers_somebody_who_is_not_signed_in(client, db):
    samples = {"uuid": "0" * 8 + "-0000" * 3 + "-" + "0" * 12, "int": "1", "slug": "a", "str": "a"}
    for pattern in urls.urlpatterns:
        path = "/" + re.sub(r"<(\w+):\w+>", lambda match: samples[match[1]], str(pattern.pattern))
        answers = {client.get(path).status_code, client.post(path).status_code}
        assert path == "/sign-in" or answers <= {302, 405}, path
