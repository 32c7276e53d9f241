"""`hypha chat`."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, suppress
from importlib import import_module
from typing import TYPE_CHECKING

from hypha_site.console import showing
from hypha_site.console.parsing import Parser, json_value
from hypha_site.narration import Narrator

if TYPE_CHECKING:
    from hypha_client import Approval, Hypha, Run

EXIT_STATUS = {"completed": 0, "waiting": 3}
# The states in which a run may have come to wait for a person.
RESTING = ("HumanReview", "Quarantined")


def main(arguments: list[str]) -> None:
    parser = Parser(prog="hypha chat", description="Talk to a pack. Ctrl-D leaves, and Ctrl-C also cancels the run.")
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("pack", nargs="?", help="the pack with which to open a session")
    which.add_argument("--session", help="go on with this session instead")
    parser.add_argument("--user", help="whose session it is (default: the key's user, or `cli` on this machine)")
    once = parser.add_mutually_exclusive_group()
    once.add_argument("--message", "-m", dest="input", help="say only this, instead of each line of standard input")
    once.add_argument("--input", type=json_value, help="the same, for a pack that takes JSON")
    parser.set_defaults(act=_chat)
    parser.run(arguments)


def _chat(hypha: Hypha, options: Namespace) -> None:
    from hypha_site.console.connecting import given_key

    user = options.user or ("cli" if given_key(options.key) is None else None)
    session = options.session or hypha.sessions.open(options.pack, user).id
    attended = sys.stdin.isatty() and not options.json
    showing.remark(f"Session {session}")
    for message in _lines(attended) if options.input is None else [options.input]:
        run = _say(hypha, session, message, options.json, attended)
        # Whatever is said next would only queue behind a run that waits.
        if run.status == "waiting" or (run.status != "completed" and not (attended and options.input is None)):
            sys.exit(EXIT_STATUS.get(run.status, 1))


def _lines(attended: bool) -> Iterator[str]:
    if attended:
        with suppress(ImportError):
            import_module("readline")
    with suppress(EOFError):
        while True:
            if (text := input("> " if attended else "")).strip():
                yield text


def _say(hypha: Hypha, session: str, message: object, json: bool, attended: bool) -> Run:
    run = hypha.runs.start(session, message, wait=False, if_busy="reject")
    try:
        if json:
            showing.as_json(run := hypha.runs.wait(run.id), indent=None)
            return run
        narrator = Narrator()
        run = _narrate(hypha, run, narrator)
        while attended and run.approvals and _decide(hypha, run.approvals[0]):
            run = _narrate(hypha, run, narrator)
    except KeyboardInterrupt:
        hypha.runs.cancel(run.id)
        raise
    if run.status == "waiting":
        showing.remark(f"Run {run.id} waits" + (" for a person: see `hypha approvals`." if run.approvals else "."))
    elif run.status != "completed":
        showing.remark(f"Run {run.id} {run.status}. {run.error.message if run.error else ''}".strip())
    return run


def _narrate(hypha: Hypha, run: Run, narrator: Narrator) -> Run:
    """Print what the model says until the run has ended or waits for a person."""
    from hypha_client import Words

    settled = None
    with closing(hypha.runs.stream(run.id, after=narrator.seq)) as items:
        for item in items:
            if isinstance(item, Words):
                showing.write(narrator.piece(item.after, item.offset, item.text))
                continue
            showing.write(narrator.event(item.seq, item.type, item.payload))
            if item.state in RESTING or item.type == "workflow.paused":
                settled = hypha.runs.wait(run.id)
            if settled and item.seq >= settled.seq:
                break
    run = settled or hypha.runs.get(run.id)
    if run.status == "completed":
        showing.write(narrator.conclude(showing.words(run.output)))
    showing.write(narrator.end_line())
    return run


def _decide(hypha: Hypha, approval: Approval) -> bool:
    """False if it is left for later, or for somebody who may."""
    from hypha_client import HyphaError

    if not approval.choices:
        return False
    showing.remark(f"{showing.line(approval.reason)}\n  {approval.tool or ''} {showing.line(approval.arguments)}")
    while True:
        try:
            answer = input(f"{showing.line(', '.join(approval.choices))}, or Enter to leave it open: ").strip()
            if answer:
                hypha.approvals.decide(approval.id, answer)
            return bool(answer)
        except EOFError:
            return False
        except HyphaError as error:
            showing.remark(error.detail)
            if error.status != 400:
                return error.code == "APPROVAL_CLOSED"
