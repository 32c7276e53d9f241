"""The keyword index, and the counts that BM25 needs of each scope."""

from collections import Counter
from collections.abc import Sequence

from memory import bulk
from memory.models import ManagedMemory, Posting, Scope
from memory.rules.text import fold

MAX_SPEAKERS = 500
# A query that says "user" seldom means the one who spoke.
_ROLES = frozenset({"", "user", "assistant", "system", "tool", "agent", "customer"})


def count_in(memory: ManagedMemory, terms: Counter[str]) -> None:
    scope, speaker = memory.scope, fold(memory.speaker or "")
    memory.length = terms.total()
    scope.record_count += 1
    scope.term_count += memory.length
    if speaker not in _ROLES and speaker not in scope.speakers and len(scope.speakers) < MAX_SPEAKERS:
        scope.speakers.append(speaker)


def post(indexed: Sequence[tuple[ManagedMemory, Counter[str]]]) -> None:
    heads = [(memory.scope_id, str(memory.id), memory.length, terms) for memory, terms in indexed]
    rows = ((*head, term, count) for *head, terms in heads for term, count in terms.items())
    bulk.copy(Posting, ["scope_id", "memory_id", "length", "term", "count"], rows)


def remove(scope: Scope, memories: Sequence[ManagedMemory]) -> None:
    """Take records of one locked scope out of the index, and the names of those who now say nothing there."""
    lengths = [memory.length for memory in memories if memory.length is not None]
    Posting.objects.filter(memory__in=memories).delete()
    scope.record_count -= len(lengths)
    scope.term_count -= sum(lengths)
    if any(memory.speaker for memory in memories) and scope.speakers:
        remaining = scope.memories.filter(deleted_at=None).values_list("speaker", flat=True).distinct()
        scope.speakers = sorted({fold(speaker) for speaker in remaining if speaker} & set(scope.speakers))
