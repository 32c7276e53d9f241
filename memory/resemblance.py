"""Finds new records that may be an invalidated one in other words."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING
from uuid import UUID

import msgspec

from hypha_infra import database
from memory import spaces
from memory.embedders import EmbedderDown
from memory.models import ManagedMemory
from memory.rules.text import overlap, terms, words_of
from memory.rules.vocabulary import Hold

if TYPE_CHECKING:
    from numpy import float64
    from numpy.typing import NDArray

# With vectors off, this share of common terms stands in for closeness in meaning.
KEYWORD_RESEMBLANCE = 0.5
CHUNK = 64

_INVALIDATED = """
    SELECT m.*, s.hash AS scope_hash, (
            SELECT embedding::text FROM memory_vector WHERE memory_id = m.id AND space_id = %s) AS embedding
      FROM memory_managedmemory m JOIN memory_scope s ON s.id = m.scope_id
     WHERE s.hash = ANY(%s::text[]) AND m.status = 'invalidated'
       AND EXISTS (SELECT FROM memory_tombstone WHERE memory_id = m.id)
"""

Finding = tuple[Hold, UUID | None]


class Resemblance:
    """Call `findings` before the scopes are locked and again after: the second call embeds only what is new."""

    def __init__(self, newcomers: Sequence[tuple[str, ManagedMemory]]) -> None:
        self.by_scope: dict[str, list[ManagedMemory]] = defaultdict(list)
        for scope_hash, memory in newcomers:
            self.by_scope[scope_hash].append(memory)
        self.model = spaces.active()
        self.vectors: dict[UUID, Sequence[float]] = {}
        self.down = False

    def findings(self) -> dict[UUID, Finding]:
        rejected: dict[str, list[ManagedMemory]] = defaultdict(list)
        for memory in ManagedMemory.objects.raw(_INVALIDATED, [self.model.id, list(self.by_scope)]):
            rejected[vars(memory)["scope_hash"]].append(memory)
            if stored := vars(memory)["embedding"]:
                self.vectors[memory.id] = msgspec.json.decode(stored)
        found: dict[UUID, Finding] = {}
        for scope_hash, old in rejected.items():
            found |= self._by_meaning(self.by_scope[scope_hash], old) | _by_passage(self.by_scope[scope_hash], old)
        return found

    def _by_meaning(self, new: list[ManagedMemory], old: list[ManagedMemory]) -> dict[UUID, Finding]:
        if not self.model.has_vectors:
            return _closest(new, old, _overlaps(new, old), KEYWORD_RESEMBLANCE)
        if not self.down:
            with suppress(EmbedderDown):
                cosines = self._embedded(new) @ self._embedded(old).T
                return _closest(new, old, cosines.tolist(), self.model.embedder.resemblance)
        self.down = True
        return {memory.id: (Hold.EMBEDDER_DOWN, None) for memory in new}

    def _embedded(self, memories: list[ManagedMemory]) -> "NDArray[float64]":
        import numpy

        missing = [memory for memory in memories if memory.id not in self.vectors]
        for start in range(0, len(missing), CHUNK):
            database.release()
            chunk = missing[start : start + CHUNK]
            made = self.model.embed_texts([words_of(memory.content) for memory in chunk], urgent=True)
            self.vectors.update(zip([memory.id for memory in chunk], made.vectors, strict=True))
        return numpy.array([self.vectors[memory.id] for memory in memories])


def _by_passage(new: list[ManagedMemory], old: list[ManagedMemory]) -> dict[UUID, Finding]:
    passages = {memory.passage: memory.id for memory in old if memory.passage}
    return {memory.id: (Hold.SAME_PASSAGE, passages[memory.passage]) for memory in new if memory.passage in passages}


def _overlaps(new: list[ManagedMemory], old: list[ManagedMemory]) -> list[list[float]]:
    mine, theirs = ([terms(words_of(memory.content)) for memory in side] for side in (new, old))
    return [[overlap(one, other) for other in theirs] for one in mine]


def _closest(
    new: list[ManagedMemory], old: list[ManagedMemory], likeness: list[list[float]], threshold: float
) -> dict[UUID, Finding]:
    return {
        memory.id: (Hold.RESEMBLES_INVALIDATED, old[row.index(max(row))].id)
        for memory, row in zip(new, likeness, strict=True)
        if max(row) >= threshold
    }
