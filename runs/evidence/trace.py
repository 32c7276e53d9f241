"""What a run did, read from its events. Evaluation and comparison both start here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal
from uuid import UUID

from hypha_core.jsontext import Json
from hypha_core.policy import Effect
from runs.harness import events as e
from runs.harness.fold import fold
from runs.harness.lifecycle import Phase
from runs.harness.state import State
from runs.history import Recorded

# `sent` has no known outcome.
Outcome = Literal["unsent", "refused", "sent", "done", "failed"]


@dataclass
class TracedCall:
    number: int
    seq: int
    tool: str
    arguments: Json
    # The first verdict. None if the call never came that far.
    policy: Effect | None = None
    outcome: Outcome = "unsent"
    result: Json = None
    stand_in: str | None = None

    @property
    def answered(self) -> bool:
        return self.outcome in ("done", "failed")


@dataclass
class Trace:
    state: State
    output: Json = None
    error: e.Error | None = None
    path: list[str] = field(default_factory=list)
    phases: list[Phase] = field(default_factory=list)
    calls: list[TracedCall] = field(default_factory=list)


def moments(run_id: UUID, events: Iterable[Recorded]) -> Iterator[tuple[State, e.Event, State]]:
    """Each event between the states before and after it."""
    state = State(run_id=run_id)
    for each in events:
        yield state, each.event, (state := fold(state, each.event, each.at))


def of(run_id: UUID, events: Iterable[Recorded]) -> Trace:
    trace = Trace(State(run_id=run_id))
    for before, event, after in moments(run_id, events):
        trace.state = after
        if trace.phases[-1:] != [after.phase]:
            trace.phases.append(after.phase)
        for number in range(before.call_count + 1, after.call_count + 1):
            call = after.numbered(number).call
            trace.calls.append(TracedCall(number, after.seq, call.tool, call.arguments))
        _note(trace, before, event)
    return trace


def _note(trace: Trace, before: State, event: e.Event) -> None:
    match event:
        case e.WorkflowMoved():
            trace.path.append(event.to)
        case e.RunCompleted():
            trace.output = event.output
        case e.RunFailed() | e.RunCancelled():
            trace.error = event.error
        case e.ApprovalDecided():
            if number := next(each.call for each in before.approvals if each.id == event.id):
                _note_decision(trace.calls[number - 1], event)
        case e.PolicyChecked() | e.EffectStarted() | e.EffectFinished() | e.EffectRefused() | e.OutcomeSettled():
            _note_progress(trace.calls[event.call - 1], before, event)


def _note_decision(call: TracedCall, event: e.ApprovalDecided) -> None:
    if event.arguments is not None:
        call.arguments = event.arguments
    if event.decision == "happened":
        call.outcome, call.result = "done", event.result


def _note_progress(call: TracedCall, before: State, event: e.Event) -> None:
    match event:
        case e.PolicyChecked():
            call.policy = call.policy or event.effect
        case e.EffectStarted():
            call.outcome = "sent"
        case e.EffectFinished():
            call.outcome = "failed" if event.failed else "done"
            call.result, call.stand_in = event.result, event.stand_in
        case e.EffectRefused() if not before.numbered(call.number).in_doubt:
            call.outcome, call.result = "refused", event.message
        case e.OutcomeSettled(happened=True) if look_up := before.numbered(call.number).look_up:
            call.outcome, call.result = "done", look_up.result
