"""The examples in the docs, and ways to run them as a reader would."""

import re
import subprocess
import sys
from pathlib import Path

from tests.scripts import call, say

DOCS = Path(__file__).parent.parent / "docs"
LOOK_ALIKES = ["c_7", "c-7", "c_70", "%"]


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def needing_approval(live):
    """A pack that stands in for the sample, which on this installation would have no script."""
    return live.publish(call("refund", amount=120), say("Refunded."))


def run_example(live, text, *, key=None, pack="sample-support", shell=False):
    """What it printed."""
    env = live.env | {"PATH": f"{Path(sys.executable).parent}:{live.env['PATH']}", "NO_PROXY": "127.0.0.1"}
    env |= {"HYPHA_URL": live.url, "HYPHA_KEY": key} if key else {}
    command = ["sh" if shell else sys.executable, "-c", text.replace("sample-support", pack)]
    finished = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout
