from argparse import ArgumentParser
from typing import Any

from access import people
from access.commands import ActionCommand, add_tenant, system
from access.principals import PEOPLE, Role


class Command(ActionCommand):
    help = "Add a person, or give one a new password. Prints the password."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        add = verbs.add_parser("add", help="add a person")
        add.add_argument("--role", required=True, action="append", choices=sorted(role.value for role in PEOPLE))
        for verb in (add, verbs.add_parser("reset", help="generate a new password")):
            verb.add_argument("username")
            add_tenant(verb)

    def handle(self, *args: Any, **options: Any) -> None:
        if options["verb"] == "add":
            self.stdout.write(people.add(system(options), options["username"], set(map(Role, options["role"]))))
        else:
            self.stdout.write(people.reset_password(system(options), options["username"]))
