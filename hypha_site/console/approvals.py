"""`hypha approvals`."""

from __future__ import annotations

from argparse import Namespace
from itertools import islice
from typing import TYPE_CHECKING

from hypha_site.console import showing
from hypha_site.console.parsing import Parser, add_limit, json_value

if TYPE_CHECKING:
    from hypha_client import Hypha

COLUMNS: showing.Columns = {
    "ID": lambda approval: approval.id,
    "ASKED": lambda approval: approval.created_at,
    "KIND": lambda approval: approval.kind,
    "DECISION": lambda approval: approval.decision or f"({'/'.join(approval.choices)})",
    "TOOL": lambda approval: approval.tool,
    "ARGUMENTS": lambda approval: approval.arguments,
}


def main(arguments: list[str]) -> None:
    parser = Parser(prog="hypha approvals", description="See what waits for a person, and decide it.")
    listing = parser.verb("list", "list the open approvals, the newest first", _list)
    listing.add_argument("--closed", action="store_true", help="list the closed ones instead")
    add_limit(listing, 100)
    parser.verb("show", "show one approval in full", _show, "id")
    decide = parser.verb("decide", "give one of the decisions that an approval takes", _decide, "id", "decision")
    decide.add_argument("--reason", default="")
    decide.add_argument("--arguments", type=json_value, help="JSON: approve the call with these instead")
    decide.add_argument("--result", type=json_value, help="JSON: what a call that `happened` gave")
    parser.run(arguments, usual_verb="list")


def _list(hypha: Hypha, options: Namespace) -> None:
    approvals = hypha.approvals.list(status="closed" if options.closed else "open")
    showing.table(islice(approvals, options.limit), COLUMNS, json=options.json)


def _show(hypha: Hypha, options: Namespace) -> None:
    showing.record(hypha.approvals.get(options.id), json=options.json)


def _decide(hypha: Hypha, options: Namespace) -> None:
    more = {"reason": options.reason, "arguments": options.arguments, "result": options.result}
    showing.record(hypha.approvals.decide(options.id, options.decision, **more), json=options.json)
