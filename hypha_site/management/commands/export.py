import sys
from argparse import ArgumentParser
from typing import Any, get_args

from access.commands import ActionCommand, add_tenant, system
from hypha_site.userdata import export


class Command(ActionCommand):
    help = "Write one user's or one tenant's data to standard output."

    def add_arguments(self, parser: ArgumentParser) -> None:
        whose = parser.add_mutually_exclusive_group(required=True)
        whose.add_argument("--user-id")
        whose.add_argument("--whole-tenant", action="store_true")
        parser.add_argument("--format", choices=get_args(export.Format), default="jsonl", help="csv has only memories")
        add_tenant(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        wanted = {name: options[name] for name in ("user_id", "whole_tenant", "format")}
        sys.stdout.buffer.writelines(export.stream(system(options), **wanted))
        sys.stdout.buffer.flush()
