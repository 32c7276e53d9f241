"""Hindsight's REST API. A scope is a bank, and a record is a document under its own id."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import ClassVar
from uuid import UUID

from memory.sources import Note, SourceDown
from memory.sources.rest import RestSource, ours

BANKS = "/v1/default/banks"
PAGE = 500


class Hindsight(RestSource):
    batch: ClassVar[int] = 16

    def put(self, bucket: str, notes: Sequence[Note]) -> list[str]:
        ids = [str(note.memory_id) for note in notes]
        items = [{"content": n.text, "timestamp": n.at.isoformat(), "document_id": str(n.memory_id)} for n in notes]
        with self.asking("POST", f"{BANKS}/{bucket}/memories", json={"items": items}) as answer:
            if not answer["success"]:
                raise SourceDown("It did not keep the records.")
        return ids

    def remove(self, bucket: str, memory_id: UUID) -> None:
        with self.asking("DELETE", f"{BANKS}/{bucket}/documents/{memory_id}", if_absent={}):
            pass

    def search(self, bucket: str, query: str, limit: int) -> list[str]:
        """A document may have yielded several facts, and an observation belongs to no document."""
        if not re.search(r"\w", query):
            return []  # It would answer 422.
        asked = {"query": query, "include": {"entities": None}}
        path = f"{BANKS}/{bucket}/memories/recall"
        with self.asking("POST", path, json=asked, timeout=self.search_seconds, if_absent={"results": []}) as answer:
            named = [hit["document_id"] for hit in answer["results"] if "document_id" in hit]
            return list(dict.fromkeys(filter(None, named)))[:limit]

    def held(self, bucket: str) -> Iterator[UUID]:
        for offset in count(0, PAGE):
            page = {"limit": PAGE, "offset": offset}
            with self.asking("GET", f"{BANKS}/{bucket}/documents", params=page, if_absent={"items": []}) as answer:
                names = [document["id"] for document in answer["items"]]
            yield from (memory_id for name in names for memory_id in ours(name))
            if len(names) < PAGE:
                return
