from typing import Any

from access import people
from access.commands import ActionCommand
from access.models import Person
from access.principals import DEFAULT_TENANT, Principal, Role
from access.problems import Problem
from domainpacks import bundled, loader, publishing
from memory import reindexing
from memory.embedders import EmbedderDown


class Command(ActionCommand):
    help = "Prepare a migrated installation: its owner, the bundled packs and the embedding model."

    def handle(self, *args: Any, **options: Any) -> None:
        if not Person.objects.exists():
            password = people.add(Principal.system(DEFAULT_TENANT), "owner", [Role.OWNER])
            self.stdout.write(f"Created the person `owner` with the password {password}")
            self.stdout.write("It is shown once; `hypha person reset owner` makes another.")
        for folder in bundled.folders():
            try:
                publishing.publish(Principal.system(DEFAULT_TENANT), loader.load(folder))
            except Problem as problem:
                # A team may have given its own version of a bundled pack the number that this release uses.
                self.stderr.write(f"The bundled pack {folder.name} was left as it is: {problem.detail}")
        try:
            if coming := reindexing.follow_settings():
                self.stdout.write(
                    f"Memory is being embedded with {coming}; search will switch to it when that is done."
                )
        except EmbedderDown as error:
            self.stderr.write(f"{error} Memory is searched by keyword until the embedder works.")
