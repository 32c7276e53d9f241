"""`hypha mcp`: the server's MCP tools over standard input and output, for clients that start a command."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from hypha_site.console.parsing import Parser

if TYPE_CHECKING:
    from hypha_client import Hypha


def main(arguments: list[str]) -> None:
    parser = Parser(prog="hypha mcp", description="Serve Hypha's MCP tools over standard input and output.")
    parser.add_argument("--user", help="act for this one user only; needed unless a key is given")
    parser.set_defaults(act=_serve)
    parser.run(arguments)


def _serve(hypha: Hypha, options: Namespace) -> None:
    from hypha_site.console.connecting import given_key

    if options.user is None and given_key(options.key) is None:
        sys.exit("Give --user, or a key in HYPHA_KEY: a model is not lent the owner's key unasked.")
    from hypha_site.console.relay import Relay

    Relay(hypha, options.user).serve()
