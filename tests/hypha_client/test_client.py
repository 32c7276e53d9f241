import socket
import subprocess
import sys
import threading
import uuid
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import pytest

from hypha_client import Event, Hypha, HyphaError, Unreachable
from tests.examples import LOOK_ALIKES, examples, needing_approval, run_example
from tests.scripts import call, say


@pytest.fixture
def hypha(live):
    with Hypha(live.url, live.key("owner")) as made:
        yield made


@pytest.fixture
def flaky(live):
    """A client behind a line that breaks: each of `cuts` is how many bytes of answer one connection carries."""

    class Line(BaseRequestHandler):
        def handle(self):
            left = server.cuts.pop(0) if server.cuts else 1 << 30
            with socket.create_connection(("127.0.0.1", live.port)) as onward, suppress(OSError):
                threading.Thread(target=self.pass_on, args=[onward], daemon=True).start()
                while left >= 0 and (data := onward.recv(65536)):
                    self.request.sendall(data[:left])
                    left -= len(data)

        def pass_on(self, onward):
            with suppress(OSError):
                while data := self.request.recv(65536):
                    onward.sendall(data)

    server = ThreadingTCPServer(("127.0.0.1", 0), Line)
    server.daemon_threads, server.cuts = True, []
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    with server, Hypha(f"http://127.0.0.1:{server.server_address[1]}", live.key("app")) as client:
        yield client, server.cuts
        server.shutdown()


def test_a_run_is_started_approved_and_read(live, hypha):
    session = hypha.sessions.open(pack := needing_approval(live), "c_7")
    run = hypha.runs.start(session.id, "Refund")
    assert list(hypha.approvals.list(run_id=run.id)) == run.approvals == [hypha.approvals.get(run.approvals[0].id)]
    hypha.approvals.decide(run.approvals[0].id, "approve", arguments={"amount": 2**70})
    assert (hypha.runs.wait(run.id).output, live.shop.calls("refund", run.id)) == ("Refunded.", [{"amount": 2**70}])
    assert hypha.runs.cancel(hypha.runs.start(session.id, "Again").id).status == "cancelled"
    assert list(hypha.sessions.list(pack=pack)) == [hypha.sessions.get(session.id)]
    with pytest.raises(HyphaError) as refusal:
        hypha.runs.signal(run.id, "paid")
    assert refusal.value.status == 409


def test_a_lost_answer_does_not_pay_twice(live, flaky):
    (client, cuts), session = flaky, live.open(live.publish(call("refund", amount=5), say("Paid.")))
    cuts += [0, 30]
    run = client.runs.start(session, "Refund")
    assert (run.output, cuts, list(client.runs.list(session_id=session))) == ("Paid.", [], [run])


def test_a_broken_stream_gives_each_event_once(live, flaky, hypha):
    client, cuts = flaky
    run = live.submit(live.open(live.publish(call("lookup"), say("One\u2028two\x85three"))), wait=0)
    cuts += [900, 900, 900]
    heard = [item for item in client.runs.stream(run["id"]) if isinstance(item, Event)]
    assert [each.hash for each in heard] == [each.hash for each in hypha.runs.events(run["id"])]
    assert (cuts, heard[-1].payload) == ([], {"output": "One\u2028two\x85three"})
    assert list(hypha.runs.stream(run["id"], after=heard[-1].cursor)) == []
    assert next(hypha.sessions.stream(run["sessionId"], after="1.2")).cursor == "1.3"


def test_memories_are_written_paged_and_reviewed(hypha):
    scope = {"userId": uuid.uuid4().hex}
    written = hypha.memory.add_many([{"scope": scope, "content": text} for text in ("Tea", "Jazz", "", "Chess")])
    assert [bool(each.id) for each in written] == [True, True, False, True]
    assert [each.content for each in hypha.memory.list(scope, limit=2)] == ["Chess", "Jazz", "Tea"]
    kept = hypha.memory.add(scope, "Lives in Lisbon", canonical_key="city", metadata={"snake_case": 1})
    assert (kept.canonical_key, hypha.memory.get(kept.id).metadata) == ("city", {"snake_case": 1})
    new = hypha.memory.correct(kept.id, "Lives in Porto")
    assert hypha.memory.search(scope, "lives").results[0].memory.id == new.id
    assert hypha.memory.verify(written[0].id).human_verified
    assert hypha.memory.invalidate(written[1].id, "Untrue").status == "invalidated"
    hypha.memory.delete(written[3].id)
    assert "deleted" in [change.action for change in hypha.memory.history(written[3].id)]


def test_mistakes_are_named(live, hypha):
    with pytest.raises(ValueError, match="userId is None"):
        hypha.memory.list({"userId": None})
    with pytest.raises(ValueError, match="not an address"):
        Hypha("localhost:8000", "key")
    for odd in ("", "..", "../sessions", "x?y"):
        with pytest.raises(HyphaError, match="no such"):
            hypha.runs.get(odd)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(Unreachable, match="does not answer"):
            Hypha(f"http://127.0.0.1:{closed.getsockname()[1]}", "key", retries=1).runs.get("x")


def test_the_client_loads_nothing_of_the_server():
    loaded = subprocess.check_output([sys.executable, "-c", "import sys, hypha_client; print(*sys.modules)"], text=True)
    assert "hypha_client.client" in loaded
    assert not {"django", "hypha_core", "pydantic"} & set(loaded.split())


def test_the_first_example_runs(live):
    script = examples("python-client.md", "python")[0]
    assert "Waiting for a person" in run_example(live, script, key=live.key("app"), pack=needing_approval(live))


def test_the_langgraph_agent_remembers_each_look_alike_user_apart(live, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    from langchain_core.runnables import RunnableLambda

    exec(examples("python-client.md", "python")[1], example := {"__name__": __name__})
    model, word = RunnableLambda(lambda messages: ("assistant", messages[0][1])), uuid.uuid4().hex
    agent = example["agent_with_memory"](model, Hypha(live.url, live.key("app")))
    for user in LOOK_ALIKES:
        agent.invoke({"user_id": user, "messages": [("user", f"My {word} is <{user}>")]})
    for user in LOOK_ALIKES:
        told = agent.invoke({"user_id": user, "messages": [("user", f"What is my {word}?")]})["messages"][-1].text
        assert [each for each in LOOK_ALIKES if f"<{each}>" in told] == [user]
