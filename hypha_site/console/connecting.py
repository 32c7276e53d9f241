"""Finds the server and a key for it: those given, or else this machine's own installation."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from hypha_client import Hypha, HyphaError
from hypha_site import home
from hypha_site.embedded import roster
from hypha_site.home import StartError

# A person is waiting, so about three seconds of them.
RETRIES = 5
_CREATE_KEY = ["-c", "from hypha_site.cli import main; main()", "key", "create", "cli", "--role", "owner"]


def given_key(key: str | None) -> str | None:
    return os.environ.get("HYPHA_KEY") if key is None else key


def connect(url: str | None, key: str | None) -> Hypha:
    url, key, local = url or os.environ.get("HYPHA_URL"), given_key(key), _local_url()
    if key is not None and (url or local):
        return _client(url or local, key)
    if not url and not local:
        raise StartError(f"Hypha is not running from {home.HOME}: run `hypha up`, or set HYPHA_URL and HYPHA_KEY.")
    if url and url.strip().lower().rstrip("/") != local:
        # The installation's own key is an owner's, and goes nowhere else.
        raise StartError(f"Set HYPHA_KEY to a key for {url}. `hypha key create` makes one on its server.")
    return _as_owner(local)


def _client(url: str, key: str) -> Hypha:
    try:
        return Hypha(url, key, retries=RETRIES)
    except ValueError as error:
        raise StartError(str(error)) from None


def _local_url() -> str:
    """Empty unless it runs: whatever has its port by now must not be sent the key."""
    try:
        return (home.HOME / "run" / "up.lock").read_text() if "web" in roster.read(home.HOME) else ""
    except PermissionError:
        return ""


def _as_owner(url: str) -> Hypha:
    """Whoever can read the home can read the database's password too, so this key gives them nothing more."""
    path = home.folder("secrets") / "cli-key"
    if path.exists() and _is_accepted(hypha := _client(url, path.read_text())):
        return hypha
    made = subprocess.run(
        [sys.executable, "-P", *_CREATE_KEY], stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if made.returncode:
        raise StartError(f"No key could be made for this command: {made.stderr.strip()}")
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(made.stdout)
    Path(draft.name).replace(path)
    return _client(url, made.stdout)


def _is_accepted(hypha: Hypha) -> bool:
    """It is not after it was revoked, or the database was replaced."""
    try:
        hypha.request("GET", "/sessions", limit=1)
    except HyphaError as error:
        if error.status != 401:
            raise
        return False
    return True
