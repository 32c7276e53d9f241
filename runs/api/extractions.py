from datetime import UTC, datetime
from typing import Literal
from uuid import UUID

from pydantic import Field

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Wire
from memory.shapes import Moment, ScopeRef
from runs import extraction
from runs.harness.lifecycle import UNFINISHED, Status
from runs.transcripts import Said, Speaker


class Turn(Wire):
    role: Speaker
    content: str
    at: Moment | None = None


class NewExtraction(Wire):
    scope: ScopeRef
    # Names the transcript, so that sending it again confirms nothing and a rejection from it holds.
    source_id: Name
    messages: list[Turn] = Field(min_length=1, max_length=20_000)
    # When it was said, for messages that do not tell.
    occurred_at: Moment | None = None


class FactView(Wire):
    outcome: Literal["created", "duplicate", "held", "failed", "echo", "refused"]
    id: UUID | None = None
    error: str | None = None


class PassageView(Wire):
    passage: str
    run_id: UUID
    outcome: Literal["pending", "extracted", "nothing_to_remember", "failed"]
    facts: list[FactView]
    error: str | None


class ExtractionView(Wire):
    id: UUID
    status: Literal["running", "completed", "partial", "failed"]
    passages: list[PassageView]


def show(principal: Principal, extraction_id: UUID) -> ExtractionView:
    found = extraction.attempts(principal, extraction_id)
    return ExtractionView(id=extraction_id, status=extraction.status_of(found), passages=list(map(_passage, found)))


def _passage(attempt: extraction.Attempt) -> PassageView:
    run = attempt.run
    facts = [FactView(**fact) for fact in run.output or ()]
    found = any(fact.outcome != "echo" for fact in facts)
    ended = "failed" if run.status is not Status.COMPLETED else "extracted" if found else "nothing_to_remember"
    outcome = "pending" if run.status in UNFINISHED else ended
    fields = {"passage": attempt.input["passage"], "outcome": outcome, "error": run.error and run.error.message}
    return PassageView(run_id=run.id, facts=facts, **fields)


class Extractions(Endpoint):
    @operation(Right.WRITE_MEMORY, status=202, reread=show)
    def post(self, principal: Principal, body: NewExtraction) -> ExtractionView:
        """Draw facts from a transcript of an agent that runs elsewhere."""
        usual = body.occurred_at or datetime.now(UTC)
        transcript = [
            Said(role=turn.role, text=turn.content, at=turn.at or usual, position=position)
            for position, turn in enumerate(body.messages)
            if turn.content.strip()
        ]
        return show(principal, extraction.extract(principal, body.scope, body.source_id, transcript))


class OneExtraction(Endpoint):
    @operation(Right.READ_MEMORY)
    def get(self, principal: Principal, extraction_id: UUID) -> ExtractionView:
        return show(principal, extraction_id)


class Retry(Endpoint):
    @operation(Right.WRITE_MEMORY, status=202, reread=show)
    def post(self, principal: Principal, extraction_id: UUID) -> ExtractionView:
        """Try the passages that failed again."""
        extraction.retry(principal, extraction_id)
        return show(principal, extraction_id)


class OfSession(Endpoint):
    @operation(Right.READ_MEMORY)
    def get(self, principal: Principal, session_id: UUID) -> ExtractionView:
        """What has been extracted from a session's runs."""
        return show(principal, extraction.of_session(session_id))
