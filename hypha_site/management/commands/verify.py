from collections.abc import Iterator
from itertools import islice
from typing import Any

from django.core.management.base import CommandError
from django.db.models import QuerySet

from access.commands import ActionCommand
from memory import audit
from memory.models import Scope
from runs import replay
from runs.models import Run

AT_ONCE = 500


class Command(ActionCommand):
    help = "Check that no run's events and no scope's audit log have been altered, in any tenant."

    def handle(self, *args: Any, **options: Any) -> None:
        breaks = [
            *(
                f"Run {id} breaks at event {seq}."
                for some in _heads(Run.objects.all())
                for id, seq in replay.breaks(some)
            ),
            *(
                f"Scope {id} breaks at entry {seq}."
                for some in _heads(Scope.objects.all())
                for id, seq in audit.breaks(some)
            ),
        ]
        if breaks:
            raise CommandError("\n".join(["Some chains were altered.", *breaks]))
        self.stdout.write(
            f"Every chain is intact. Runs: {Run.objects.count()}. Memory scopes: {Scope.objects.count()}."
        )


def _heads(rows: QuerySet[Any]) -> Iterator[list[Any]]:
    every = rows.order_by("id").only("id", "seq", "head").iterator(AT_ONCE)
    while some := list(islice(every, AT_ONCE)):
        yield some
