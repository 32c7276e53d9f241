import time
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError
from django.db.models.functions import Now
from rich.console import Console
from rich.progress import Progress

from access.commands import ActionCommand
from memory import indexing, reindexing, spaces
from memory.embedders import EmbedderDown
from memory.lifecycle import upkeep
from memory.models import IndexJob, Upkeep


class Command(ActionCommand):
    help = "Look after the memory store."

    def add_arguments(self, parser: ArgumentParser) -> None:
        verbs = parser.add_subparsers(dest="verb", required=True)
        verbs.add_parser("reindex", help="move to the embedder that hypha.toml names, while search goes on")
        verbs.add_parser("upkeep", help="run retention, consolidation and decay in every scope now")

    def handle(self, *args: Any, **options: Any) -> None:
        getattr(self, options["verb"])()

    def reindex(self) -> None:
        _try_embedder()
        model = reindexing.begin()
        jobs = IndexJob.objects.filter(space=model.id)
        jobs.filter(lease=None).update(attempts=0, due_at=Now())
        with Progress(console=Console(stderr=True), transient=True) as progress:
            total = jobs.count()
            bar = progress.add_task(f"Embedding with {model.name}", total=total)
            while pending := indexing.backlog(model, jobs).pending:
                progress.update(bar, completed=total - pending)
                _help_for(seconds=1)
        if dead := jobs.filter(due_at=None).first():
            raise CommandError(
                f"Some records could not be embedded: {dead.error} Run this again, or discard them through"
                " POST /memory-index/discard."
            )
        reindexing.switch_if_whole()
        in_use = spaces.active().id == model.id
        self.stdout.write(f"Search uses {model.name}." if in_use else f"Workers will switch search to {model.name}.")

    def upkeep(self) -> None:
        upkeep.bring_forward()
        upkeep.drain()
        if failed := Upkeep.objects.exclude(error=None).count():
            raise CommandError(f"Scopes in which a task failed: {failed}. Its error is in the log.")
        self.stdout.write(f"Scopes looked after: {Upkeep.objects.count()}.")


def _try_embedder() -> None:
    embedder = spaces.configured()
    try:
        embedder.prepare()
        if embedder.makes_vectors:
            embedder.embed(["Does this embedder work?"], urgent=False)
    except EmbedderDown as error:
        raise CommandError(f"{error} The index is unchanged.") from None


def _help_for(seconds: float) -> None:
    """Embed beside the workers, so that the command also finishes where none is running."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and (batch := indexing.claim()):
        indexing.process(batch)
    time.sleep(0.05)
