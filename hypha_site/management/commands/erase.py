from argparse import ArgumentParser
from typing import Any

from access.commands import ActionCommand, add_tenant, system
from hypha_site.userdata import api, erasure


class Command(ActionCommand):
    help = "Erase all of one user's data, and print the receipt. This cannot be undone."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("user_id", metavar="USER_ID")
        add_tenant(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        principal = system(options)
        requested = erasure.request(principal, options["user_id"])
        erasure.carry_out(requested.id)
        self.stdout.write(api.show_receipt(principal, requested.id).model_dump_json(indent=2))
