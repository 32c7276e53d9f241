import io
import json
import os
import pty
import select
import signal
import subprocess
import sys
import threading
import uuid
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hypha_site.console import showing
from tests.examples import LOOK_ALIKES, examples, needing_approval, run_example
from tests.installation import until
from tests.scripts import call, say, together

STEERING = "\x1b[2J\x1b]0;title\x07\x9b1m\r\u202e"


@pytest.fixture
def hypha(live, capsys, monkeypatch):
    """Runs a command in this process, as against a remote server. Gives what it printed, and its exit status."""

    def run(name, *arguments, key=None, typed=""):
        monkeypatch.setenv("HYPHA_KEY", key or live.key("owner"))
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        run.status = 0
        try:
            import_module(f"hypha_site.console.{name}").main([*arguments, "--url", live.url])
        except SystemExit as ending:
            run.status = ending.code
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return run


def test_the_example_runs_with_no_setting_and_outlives_a_revoked_key(live):
    (script,) = examples("cli.md", "sh")
    printed = run_example(live, script, pack=needing_approval(live), shell=True)
    assert '{"amount":120}' in printed
    assert printed.count("Prefers green tea") == 2
    with live.database() as database:
        assert database.execute("UPDATE access_apikey SET revoked_at = now() WHERE name = 'cli'").rowcount == 1
    assert "waiting" in live.command("runs")
    assert (live.home / "secrets" / "cli-key").stat().st_mode & 0o777 == 0o600


def test_the_local_key_goes_to_no_other_address(live, install):
    assert "Set HYPHA_KEY" in live.run("runs", "list", "--url", live.shop.url).stderr
    assert "run `hypha up`" in install().run("doctor").stderr


def test_help_loads_neither_django_nor_the_client():
    names = ["chat", "runs", "approvals", "memory", "doctor", "mcp"]
    script = f"import sys, {', '.join(f'hypha_site.console.{name}' for name in names)}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "argparse" in loaded
    assert not loaded & {"django", "httpx2", "mcp", "pydantic"}


def test_chat_says_each_line_in_one_session(live, hypha):
    pack = live.publish(together(say("Looking."), call("lookup")), say("Found\nit."))
    assert hypha("chat", pack, "--user", "c_7", typed="One\n\nTwo\n") == "Looking.\n\nFound\nit.\n" * 2
    second, first = hypha("runs", "--pack", pack, "--json")
    assert hypha("chat", "--session", first["sessionId"], "-m", "Three", "--json")["sessionId"] == second["sessionId"]


def test_an_approval_is_decided_and_no_text_steers_the_terminal(live, hypha):
    pack = live.publish(together(say(STEERING), call("refund", amount=900, note=STEERING)), say(STEERING))
    printed = [hypha("chat", pack, "--user", "c_7", "-m", STEERING)]
    assert hypha.status == 3
    (run,) = hypha("runs", "list", "--pack", pack, "--json")
    approval = run["approvals"][0]["id"]
    printed += [hypha("approvals", "list"), hypha("approvals", "show", approval)]
    hypha("approvals", "decide", approval, "maybe")
    assert "approve or reject" in hypha.status
    printed += [hypha("approvals", "decide", approval, "approve"), hypha("runs", "events", run["id"], "--follow")]
    printed += [hypha("runs", "show", run["id"]), hypha("runs", "list", "--pack", pack)]
    printed += [hypha("memory", "add", "--user", pack, f"Note {STEERING}"), hypha("memory", "list", "--user", pack)]
    for text in printed:
        assert "[2J" in text
        assert text.replace("\n", "").isprintable()
    assert hypha("runs", "cancel", run["id"], "--json")["output"] == STEERING


@given(st.text())
def test_any_text_stays_on_its_line(text):
    assert len(showing.line(f"a{text}b").splitlines()) == 1


def test_in_a_terminal_an_approval_is_offered_and_ctrl_c_cancels(live):
    released = threading.Event()
    slow_if_asked = lambda r: released.wait(30) and say("Late") if "Slow" in str(r) else call("refund", amount=900)  # noqa: E731
    pack, (ours, theirs) = live.publish(slow_if_asked, say("Refunded.")), pty.openpty()
    # Tests that run in the background ignore SIGINT, and a child would inherit that.
    ignoring = signal.signal(signal.SIGINT, signal.default_int_handler)
    chat = subprocess.Popen([*live.program, "chat", pack], env=live.env, stdin=theirs, stdout=theirs, stderr=theirs)
    signal.signal(signal.SIGINT, ignoring)
    screen = bytearray()

    def shows(text):
        screen.extend(os.read(ours, 4096) if select.select([ours], [], [], 0)[0] else b"")
        return text.encode() in screen

    try:
        for prompt, typed in [("> ", "Pay"), ("leave it open", "approve"), ("Refunded.\r\n", "Slow")]:
            until(lambda: shows(prompt), prompt, 30)  # noqa: B023
            os.write(ours, f"{typed}\n".encode())
        until(lambda: len(live.shop.prompts[pack]) == 3)
        chat.send_signal(signal.SIGINT)
        assert chat.wait(30) == 130
    finally:
        chat.kill(), released.set(), os.close(ours), os.close(theirs)
    runs = live.app.get("/runs", params={"pack": pack}).json()["results"]
    assert [live.read(run)["status"] for run in runs] == ["cancelled", "completed"]


def test_a_memory_is_reviewed(hypha):
    user = ["--user", uuid.uuid4().hex]
    first = hypha("memory", "add", *user, "Lives in Lisbon", "--json")["id"]
    assert hypha("memory", "verify", first, "--json")["humanVerified"]
    second = hypha("memory", "correct", first, "Lives in Porto", "--json")["id"]
    assert "active, verified  Lives in Porto" in hypha("memory", "search", *user, "lives")
    hypha("memory", "invalidate", second, "Moved away")
    assert "Moved away" in hypha("memory", "history", second)
    assert [len(hypha("memory", "list", *user, *more, "--json")) for more in ([], ["--withheld"])] == [0, 2]
    hypha("memory", "delete", second)
    assert hypha("memory", "show", second, "--json")["content"] is None


def test_look_alike_users_see_only_their_own(live, hypha):
    pack, tokens = live.publish(say("Yes.")), {user: live.token(user) for user in LOOK_ALIKES}
    runs = {user: hypha("chat", pack, "-m", "Hi", "--json", key=token) for user, token in tokens.items()}
    for user, token in tokens.items():
        assert hypha("runs", "list", "--pack", pack, "--json", key=token) == [runs[user]]
        assert hypha("runs", "list", "--pack", pack, "--user", user, "--json") == [runs[user]]
        hypha("memory", "list", "--user", LOOK_ALIKES[LOOK_ALIKES.index(user) - 1], key=token)
        assert "only its own" in hypha.status


def test_the_doctor_names_what_fails(live, hypha):
    findings = {each["subject"]: each["ok"] for each in hypha("doctor", "--json")}
    # The stand-in model has no script for the doctor's question.
    assert (hypha.status, findings.pop("model default")) == (1, False)
    assert findings == dict.fromkeys(
        {"database", "redis", "workers", "memory index", "connection shop", *findings}, True
    )
    hypha("doctor", key=live.key("app"))
    assert "may not" in hypha.status
