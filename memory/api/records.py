"""`/memories` and `/retrievals`."""

from typing import Annotated, Literal
from uuid import UUID

from pydantic import BeforeValidator, Field, SkipValidation, WithJsonSchema
from rest_framework.utils.urls import replace_query_param

from access.principals import Principal, Right
from access.problems import Problem
from access.rest import Answer, Endpoint, operation
from access.wire import Page, PageQuery, ProblemDocument, SeqQuery, Wire, parse
from hypha_core import jsontext
from memory import audit, changes, entitlement, records, retrieval, review, snapshots, writing
from memory.admission import Outcome, Written
from memory.records import Record
from memory.shapes import Comparisons, Correction, Draft, Edit, Filter, Reason, ScopeRef, Search, View
from memory.snapshots import Retrieval

MAX_BATCH = 5000


class ListQuery(ScopeRef, View, Filter, PageQuery):
    metadata: Annotated[Comparisons, BeforeValidator(jsontext.loads), WithJsonSchema({"type": "string"})] = {}
    include_withheld: bool = False


class Batch(Wire):
    # Parsed one by one, so that a bad item fails alone.
    items: list[SkipValidation[Draft]] = Field(max_length=MAX_BATCH)


class Stored(Wire):
    outcome: Outcome
    id: UUID


class Refused(Wire):
    outcome: Literal["refused"]
    error: ProblemDocument


class BatchResults(Wire):
    results: list[Stored | Refused]


class Revised(Wire):
    """With `revision`, the request is refused if the memory has changed since it was read."""

    revision: int | None = None


class Invalidation(Revised):
    reason: Reason


def answer(principal: Principal, written: Written) -> Answer[Record]:
    return Answer(records.changed(principal, written.id), 200 if written.outcome is Outcome.DUPLICATE else 201)


class Memories(Endpoint):
    @operation(Right.READ_MEMORY)
    def get(self, principal: Principal, query: ListQuery) -> Page[Record]:
        """One scope's memories, the newest first. `metadata` is a filter in JSON."""
        found = records.listing(
            principal, query, query, query, limit=query.limit + 1, after=query.after, withheld=query.include_withheld
        )
        url = self.request.build_absolute_uri()
        following = replace_query_param(url, "after", found[-2].id) if len(found) > query.limit else None
        return Page(results=found[: query.limit], next=following)

    @operation(Right.WRITE_MEMORY, status=201, also=200, reread=records.changed)
    def post(self, principal: Principal, body: Draft) -> Answer[Record]:
        """Add a memory. A duplicate gives 200 and the record that exists."""
        return answer(principal, writing.write(principal, body))


class Batches(Endpoint):
    @operation(Right.WRITE_MEMORY)
    def post(self, principal: Principal, body: Batch) -> BatchResults:
        """Add many memories. Each has its own outcome."""
        parsed = [writing.or_problem(parse, Draft, item) for item in body.items]
        written = iter(writing.write_batch(principal, [each for each in parsed if isinstance(each, Draft)]))
        return BatchResults(results=[_result(each if isinstance(each, Problem) else next(written)) for each in parsed])


class Memory(Endpoint):
    @operation(Right.READ_MEMORY)
    def get(self, principal: Principal, id: UUID, query: View) -> Record:
        return records.get(principal, id, query)

    @operation(Right.WRITE_MEMORY)
    def patch(self, principal: Principal, id: UUID, body: Edit) -> Record:
        """Change tags and scores."""
        changes.edit(principal, id, body)
        return records.changed(principal, id)

    @operation(Right.WRITE_MEMORY, status=204)
    def delete(self, principal: Principal, id: UUID) -> None:
        changes.delete(principal, id)


class Corrections(Endpoint):
    @operation(Right.WRITE_MEMORY, status=201, also=200, reread=records.changed)
    def post(self, principal: Principal, id: UUID, body: Correction) -> Answer[Record]:
        """Replace a memory by a new record. A reviewer's is verified."""
        correct = review.correct if entitlement.is_reviewer(principal) else writing.correct
        return answer(principal, correct(principal, id, body))


class Invalidate(Endpoint):
    @operation(Right.WRITE_MEMORY, reread=records.changed)
    def post(self, principal: Principal, id: UUID, body: Invalidation) -> Record:
        """Judge a memory untrue. If a program asks this of a verified one, it stays, disputed, for a reviewer."""
        changes.invalidate(principal, id, body.reason, revision=body.revision)
        return records.changed(principal, id)


class History(Endpoint):
    @operation(Right.READ_MEMORY)
    def get(self, principal: Principal, id: UUID, query: SeqQuery) -> Page[audit.Change]:
        return self.page(audit.history(principal, id), query, lambda entry: audit.show(principal, entry), by="seq")


class Retrievals(Endpoint):
    @operation(Right.READ_MEMORY, status=201, reread=snapshots.read)
    def post(self, principal: Principal, body: Search) -> Retrieval:
        """Search, and keep the answer."""
        return retrieval.retrieve(principal, body)


class StoredRetrieval(Endpoint):
    @operation(Right.READ_MEMORY)
    def get(self, principal: Principal, id: UUID) -> Retrieval:
        return snapshots.read(principal, id)


def _result(result: Written | Problem) -> Stored | Refused:
    if isinstance(result, Problem):
        return Refused(outcome="refused", error=ProblemDocument(**result.document()))
    return Stored(outcome=result.outcome, id=result.id)
