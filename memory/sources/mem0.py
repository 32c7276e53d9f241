"""The REST API of Mem0's open-source server. A scope is a `user_id`, and a record's id is its copy's `run_id`."""

from collections.abc import Sequence
from uuid import UUID

from memory.sources import Note
from memory.sources.rest import RestSource, ours

# The most that it lists. It has no paging.
MAX_LISTED = 1000


class Mem0(RestSource):
    def put(self, bucket: str, notes: Sequence[Note]) -> list[str]:
        return [(self._copies(bucket, note.memory_id) or self._add(bucket, note))[0] for note in notes]

    def remove(self, bucket: str, memory_id: UUID) -> None:
        for copy_id in self._copies(bucket, memory_id):
            with self.asking("DELETE", f"/memories/{copy_id}", if_absent={}):
                pass

    def search(self, bucket: str, query: str, limit: int) -> list[str]:
        asked = {"query": query, "filters": {"user_id": bucket}, "top_k": limit}
        with self.asking("POST", "/search", json=asked, timeout=self.search_seconds) as answer:
            return [str(hit["id"]) for hit in answer["results"]]

    def held(self, bucket: str) -> list[UUID]:
        with self.asking("GET", "/memories", params={"user_id": bucket, "top_k": MAX_LISTED}) as answer:
            return [memory_id for copy in answer["results"] if "run_id" in copy for memory_id in ours(copy["run_id"])]

    def _add(self, bucket: str, note: Note) -> list[str]:
        # With `infer`, a model would reword the text, or leave it out.
        body = {"messages": [{"role": "user", "content": note.text}], "infer": False}
        with self.asking("POST", "/memories", json=body | {"user_id": bucket, "run_id": str(note.memory_id)}) as answer:
            return [str(answer["results"][0]["id"])]

    def _copies(self, bucket: str, memory_id: UUID) -> list[str]:
        """It makes a new copy at every `add`, also after one whose answer was lost."""
        with self.asking("GET", "/memories", params={"user_id": bucket, "run_id": str(memory_id)}) as answer:
            return [str(UUID(copy["id"])) for copy in answer["results"] if copy["run_id"] == str(memory_id)]
