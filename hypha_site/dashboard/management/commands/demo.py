from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management.base import CommandError

from access.commands import ActionCommand, add_tenant, system
from hypha_site.dashboard import health
from hypha_site.dashboard.demo import Demo


class Command(ActionCommand):
    help = "Fill this installation by running the bundled packs, for users whose ids begin with demo-."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_tenant(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        if health.queues() is None:
            raise CommandError("Redis does not answer. Is `hypha up` running?")
        if "default" in settings.HYPHA.models:
            self.stdout.write("The runs use your default model, which will be called a few dozen times.")
        Demo(system(options), self.stdout.write).fill()
        self.stdout.write("Done. Open the dashboard: some approvals are waiting for you.")
