"""Runs a management command for `hypha`."""

from typing import Any

from django.conf import settings
from django.core.management import execute_from_command_line
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

SERVING = ("web", "worker", "runserver")


def main(arguments: list[str]) -> None:
    if arguments[0] not in SERVING:
        # A pool answers a database that is down with a long wait and no cause.
        settings.DATABASES["default"]["OPTIONS"].pop("pool")
    connection_created.connect(_check_format_once)
    execute_from_command_line(["hypha", *arguments])


def _check_format_once(connection: BaseDatabaseWrapper, **_: Any) -> None:
    from hypha_site import storage

    connection_created.disconnect(_check_format_once)
    storage.refuse_newer(connection)
