"""`hypha up` starts its children early, so that they load while the database starts, and cues them later."""

import argparse
import sys
from typing import Any


def add_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--on-cue", action="store_true", help=argparse.SUPPRESS)


def wait(options: dict[str, Any]) -> None:
    if options["on_cue"] and not sys.stdin.readline():
        sys.exit()
