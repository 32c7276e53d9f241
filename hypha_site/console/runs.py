"""`hypha runs`."""

from __future__ import annotations

from argparse import Namespace
from itertools import islice
from typing import TYPE_CHECKING

from hypha_site.console import showing
from hypha_site.console.parsing import Parser, add_limit

if TYPE_CHECKING:
    from hypha_client import Hypha

COLUMNS: showing.Columns = {
    "ID": lambda run: run.id,
    "STARTED": lambda run: run.created_at,
    "PACK": lambda run: run.pack,
    "STATUS": lambda run: run.status,
    "OUTCOME": lambda run: run.error.message if run.error else run.output,
}


def main(arguments: list[str]) -> None:
    parser = Parser(prog="hypha runs", description="List, read, follow and cancel runs.")
    listing = parser.verb("list", "list runs, the newest first", _list)
    listing.add_argument("--status", choices=["queued", "running", "waiting", "completed", "failed", "cancelled"])
    for name in ("--pack", "--user", "--session"):
        listing.add_argument(name)
    add_limit(listing)
    parser.verb("show", "show one run", _show, "id")
    events = parser.verb("events", "print a run's events, one to a line", _events, "id")
    events.add_argument("--follow", "-f", action="store_true", help="go on until the run ends")
    parser.verb("cancel", "cancel a run", _cancel, "id")
    parser.run(arguments, usual_verb="list")


def _list(hypha: Hypha, options: Namespace) -> None:
    runs = hypha.runs.list(status=options.status, pack=options.pack, user_id=options.user, session_id=options.session)
    showing.table(islice(runs, options.limit), COLUMNS, json=options.json, limit=60)


def _show(hypha: Hypha, options: Namespace) -> None:
    showing.record(hypha.runs.get(options.id), json=options.json)


def _cancel(hypha: Hypha, options: Namespace) -> None:
    showing.record(hypha.runs.cancel(options.id), json=options.json)


def _events(hypha: Hypha, options: Namespace) -> None:
    from hypha_client import Event

    items = hypha.runs.stream(options.id) if options.follow else hypha.runs.events(options.id)
    for event in (item for item in items if isinstance(item, Event)):
        if options.json:
            showing.as_json(event, indent=None)
        else:
            payload = showing.line(event.payload or None, 200)
            showing.write(f"{event.seq:>4}  {showing.words(event.at)}  {event.type:<20}  {payload}".rstrip() + "\n")
