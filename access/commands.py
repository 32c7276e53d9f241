"""The base of commands that run on the server and call actions."""

from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.core.validators import slug_re
from django.db import OperationalError

from access.principals import DEFAULT_TENANT, Principal
from access.problems import Problem


def add_tenant(parser: ArgumentParser) -> None:
    parser.add_argument("--tenant", default=DEFAULT_TENANT)


def system(options: dict[str, Any]) -> Principal:
    """Whoever can run a command on the server owns every tenant."""
    if not slug_re.search(options["tenant"]) or len(options["tenant"]) > 50:
        raise CommandError("A tenant's name is up to 50 letters, digits, hyphens and underscores.")
    return Principal.system(options["tenant"])


class ActionCommand(BaseCommand):
    requires_system_checks: list[str] = []

    def execute(self, *args: Any, **options: Any) -> Any:
        try:
            return super().execute(*args, **options)
        except Problem as problem:
            raise CommandError(problem.detail) from None
        except OperationalError as error:
            raise CommandError(f"The database does not answer ({error}). Is `hypha up` running?") from None
