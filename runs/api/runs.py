from typing import Annotated
from uuid import UUID

import msgspec
from pydantic import Field

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, SeqQuery, Wire
from domainpacks.builtins import EXTRACTION
from hypha_core.jsontext import Json
from runs import entitlement, presenting, replay, steering, submitting
from runs.harness.lifecycle import Status
from runs.presenting import EventView, RunView, show_run
from runs.submitting import IfBusy

MAX_WAIT_SECONDS = 3600


class Waiting(Wire):
    """`runs.waiting` does the waiting, outside Django's threads."""

    wait: Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)] = 0


class NewRun(Wire):
    input: Json
    if_busy: IfBusy = IfBusy.ENQUEUE


class RunQuery(PageQuery):
    status: Status | None = None
    session_id: UUID | None = None
    pack: Name | None = None
    user_id: Name | None = None


class Signal(Wire):
    name: Name
    data: Json = None


class Transition(Wire):
    source: Name = Field(alias="from")
    to: Name


class DifferenceView(Wire):
    seq: int
    recorded: Json
    replayed: Json


class ReplayView(Wire):
    id: UUID
    identical: bool
    differences: list[DifferenceView]


class ChainView(Wire):
    intact: bool
    broken_at: int | None
    head: str


class PromptView(Wire):
    instructions: str
    messages: list[dict[str, Json]]
    tools: list[dict[str, Json]] = []


def replayed(principal: Principal, run_id: UUID) -> ReplayView:
    found = replay.differences(entitlement.one(entitlement.runs(principal), run_id))
    return ReplayView(id=run_id, identical=not found, differences=[DifferenceView(**each._asdict()) for each in found])


class SessionRuns(Endpoint):
    @operation(Right.START_RUNS, status=201, reread=show_run)
    def post(self, principal: Principal, session_id: UUID, body: NewRun, query: Waiting) -> RunView:
        """Submit a run. With `wait`, answer once it has ended or waits for a person."""
        return show_run(principal, submitting.submit(principal, session_id, body.input, body.if_busy))


class Runs(Endpoint):
    @operation(Right.READ_RUNS)
    def get(self, principal: Principal, query: RunQuery) -> Page[RunView]:
        """Runs, newest first. Those of extraction are listed only when `pack` or `sessionId` names them."""
        if query.user_id:
            principal.require_user(query.user_id)
        filters: dict[str, object] = {"status": query.status, "session": query.session_id}
        filters |= {"pack_version__pack": query.pack, "session__user_id": query.user_id}
        runs = entitlement.runs(principal).filter(**{name: value for name, value in filters.items() if value})
        runs = runs if query.pack or query.session_id else runs.exclude(pack_version__pack=EXTRACTION)
        rows, following = self.window(presenting.with_details(runs), query)
        return Page(results=presenting.run_views(principal, rows), next=following)


class OneRun(Endpoint):
    @operation(Right.READ_RUNS)
    def get(self, principal: Principal, run_id: UUID, query: Waiting) -> RunView:
        """With `wait`, answer once the run has ended or waits for a person."""
        return show_run(principal, run_id)


class Events(Endpoint):
    @operation(Right.READ_RUNS)
    def get(self, principal: Principal, run_id: UUID, query: SeqQuery) -> Page[EventView]:
        run, internals = entitlement.one(entitlement.runs(principal), run_id), entitlement.sees_internals(principal)
        events = presenting.event_views(run_id, query.after, query.limit, internals=internals)
        return Page(results=events, next=self.after(events[-1].seq) if events and events[-1].seq < run.seq else None)


class Cancel(Endpoint):
    @operation(Right.START_RUNS, reread=show_run)
    def post(self, principal: Principal, run_id: UUID, query: Waiting) -> RunView:
        """Cancel a run, and wait a few seconds for its worker to stop."""
        steering.cancel(principal, run_id)
        return show_run(principal, run_id)


class Signals(Endpoint):
    @operation(Right.START_RUNS, reread=show_run)
    def post(self, principal: Principal, run_id: UUID, body: Signal, query: Waiting) -> RunView:
        """Send the signal that the run's workflow waits for."""
        steering.signal(principal, run_id, body.name, body.data)
        return show_run(principal, run_id)


class Transitions(Endpoint):
    @operation(Right.OPERATE, reread=show_run)
    def post(self, principal: Principal, run_id: UUID, body: Transition, query: Waiting) -> RunView:
        """Move a resting workflow along a declared edge whose guard holds."""
        steering.transition(principal, run_id, body.source, body.to)
        return show_run(principal, run_id)


class Replay(Endpoint):
    @operation(Right.OPERATE, reread=replayed)
    def post(self, principal: Principal, run_id: UUID) -> ReplayView:
        """Decide again on the recorded inputs, and compare. No model or tool is contacted."""
        return replayed(principal, run_id)


class Chain(Endpoint):
    @operation(Right.READ_RUNS)
    def get(self, principal: Principal, run_id: UUID) -> ChainView:
        """Verify the run's hash chain."""
        run = entitlement.one(entitlement.runs(principal), run_id)
        broken_at = replay.chain_break(run)
        return ChainView(intact=broken_at is None, broken_at=broken_at, head=bytes(run.head).hex())


class Prompts(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, run_id: UUID, step: int) -> PromptView:
        """The exact prompt of the run's Nth model call, rebuilt from events."""
        prompt = replay.prompt_of(entitlement.one(entitlement.runs(principal), run_id), step)
        return PromptView(**msgspec.to_builtins(prompt))
