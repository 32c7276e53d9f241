"""`hypha doctor`."""

from __future__ import annotations

import sys
from argparse import Namespace
from typing import TYPE_CHECKING

from hypha_site.console import showing
from hypha_site.console.parsing import Parser

if TYPE_CHECKING:
    from hypha_client import Hypha

COLUMNS: showing.Columns = {
    "CHECK": lambda finding: finding.subject,
    "RESULT": lambda finding: "ok" if finding.ok else "FAILED",
    "DETAIL": lambda finding: finding.detail,
}


def main(arguments: list[str]) -> None:
    description = "Check the servers, the workers, and each model and connection. A model is asked for one word."
    parser = Parser(prog="hypha doctor", description=description)
    parser.set_defaults(act=_check)
    parser.run(arguments)


def _check(hypha: Hypha, options: Namespace) -> None:
    findings = hypha.checkup()
    showing.table(findings, COLUMNS, json=options.json, limit=None)
    sys.exit(0 if all(finding.ok for finding in findings) else 1)
