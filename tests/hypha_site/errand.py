"""A deployment whose agent makes one irreversible call, which lasts until a file named `go` is in the home."""

FILES = {
    "hypha.toml": """
[models.default]
provider = "scripted"
script = "replies.json"

[connections.local]
kind = "python"
module = "errand_tools"
""",
    "replies.json": '[{"toolCalls": [{"name": "deliver"}]}, {"text": "Delivered."}]',
    "errand_tools.py": """
import time
from pathlib import Path

def deliver():
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write("called\\n")
    while not Path(__file__).with_name("go").exists():
        time.sleep(0.02)
""",
}
PACK = {
    "id": "errand",
    "version": "1.0.0",
    "agent": {"model": "default", "instructions": "Deliver."},
    "tools": [
        {
            "name": "deliver",
            "description": "Deliver.",
            "connection": "local",
            "sideEffect": "irreversible",
            "input": {"type": "object"},
        }
    ],
    "policy": [{"when": "true", "effect": "allow"}],
}


def send(client):
    """Start a run in a new session, and return its path."""
    client.post("/packs", json=PACK).raise_for_status()
    session = client.post("/sessions", json={"pack": "errand", "userId": "ada"}).raise_for_status().json()
    run = client.post(f"/sessions/{session['id']}/runs", json={"input": "Go."}).raise_for_status().json()
    return f"/runs/{run['id']}"


def outcome(client, run):
    return client.get(run, params={"wait": 60}).json()["output"]


def calls_in(installation):
    calls = installation.home / "calls"
    return len(calls.read_text().splitlines()) if calls.exists() else 0
