"""Removes what has outlived its time. It leaves no tombstone, and spares whatever is under a legal hold."""

from datetime import timedelta

from django.conf import settings
from django.db.models import BooleanField, Q
from django.db.models.expressions import RawSQL
from django.utils import timezone

from memory import changes, trail
from memory.ledger import Ledger
from memory.models import Scope, Snapshot
from memory.rules.vocabulary import GONE, Status

AT_ONCE = 1000

_NO_LEGAL_HOLD = "NOT EXISTS (SELECT FROM memory_managedmemory m WHERE m.id = ANY(memory_ids) AND m.legal_hold)"


def expire(book: Ledger, scope: Scope) -> bool:
    """Whether more is left to do."""
    config = settings.HYPHA.memory.lifecycle
    graced = book.now - timedelta(config.grace_days)
    over = Q(expires_at__lt=graced) | Q(status=Status.FAILED, created_at__lt=graced)
    for memory_type, days in config.retention_days.items():
        over |= Q(type=memory_type, created_at__lt=book.now - timedelta(days))
    lapsed = book.load(book.stored.filter(over, legal_hold=False, immutable=False).exclude(status__in=GONE)[:AT_ONCE])
    for memory in lapsed:
        changes.remove(book, memory)
    return len(lapsed) == AT_ONCE


def drop_old_snapshots() -> None:
    cutoff = timezone.now() - timedelta(settings.HYPHA.memory.lifecycle.snapshot_days)
    unheld = RawSQL(_NO_LEGAL_HOLD, [], BooleanField())
    old = trail.get().uncited(Snapshot.objects.filter(unheld, counted=True, created_at__lt=cutoff))
    while Snapshot.objects.filter(id__in=old.values("id")[: 10 * AT_ONCE]).delete()[0]:
        pass
