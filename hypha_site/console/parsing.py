"""What the commands' arguments share. The client is loaded only after parsing, so `--help` comes at once."""

import json
import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from hypha_site.console import showing
from hypha_site.home import StartError

if TYPE_CHECKING:
    from hypha_client import Hypha

Act = Callable[["Hypha", Namespace], None]


class Parser(ArgumentParser):
    """The common options are taken before a verb or after it."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        common = self.add_argument_group("connection and output", argument_default=SUPPRESS)
        common.add_argument("--url", help="the server (default: HYPHA_URL, or this machine's installation)")
        common.add_argument("--key", help="an API key (default: HYPHA_KEY, which other users of a machine cannot see)")
        common.add_argument("--json", action="store_true", help="print JSON")
        self._verbs: Any = None

    def verb(self, name: str, summary: str, act: Act | None, *positional: str) -> ArgumentParser:
        self._verbs = self._verbs or self.add_subparsers(required=True, metavar="VERB")
        parser: ArgumentParser = self._verbs.add_parser(name, help=summary, description=summary)
        parser.set_defaults(act=act)
        for argument in positional:
            parser.add_argument(argument)
        return parser

    def run(self, arguments: list[str], usual_verb: str | None = None) -> None:
        only_options = not arguments or arguments[0].startswith("-")
        if usual_verb and only_options and not {"-h", "--help", *self._verbs.choices} & set(arguments):
            arguments = [usual_verb, *arguments]
        options = self.parse_args(arguments, Namespace(url=None, key=None, json=False))
        from hypha_client import HyphaError
        from hypha_site.console.connecting import connect

        try:
            with connect(options.url, options.key) as hypha:
                options.act(hypha, options)
        except (HyphaError, StartError) as error:
            sys.exit(showing.harmless(str(error)))
        except UnicodeError:
            sys.exit("Some of the text is not valid in this terminal's encoding.")
        except BrokenPipeError:
            # The reader, such as `head`, has had enough. Python would fail again as it flushes on exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def add_limit(parser: ArgumentParser, default: int = 20) -> None:
    parser.add_argument("--limit", type=_count, default=default, help=f"at most this many (default: {default})")


def json_value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise ArgumentTypeError(f"this is not JSON: {error}") from None


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < int(text) < 10**9:
        raise ArgumentTypeError("a limit is a whole number from 1")
    return int(text)
