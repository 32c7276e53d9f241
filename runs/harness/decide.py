"""`decide(state, input) → events`: the input, then all that follows from it until the outside world is needed."""

from collections.abc import Callable
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from domainpacks.compiled import Pack
from runs.harness import calls, failing, limits, recovery, verifying, workflow
from runs.harness import events as e
from runs.harness.fold import fold
from runs.harness.lifecycle import ENDINGS, Phase, Status, require_legal
from runs.harness.state import Outcome, Stage, State


class Happening(NamedTuple):
    event: e.Event
    # The state after the event.
    state: State


class Need(Enum):
    """What the driver does next."""

    CONTEXT = auto()
    MODEL = auto()
    EFFECTS = auto()
    REST = auto()


def decide(pack: Pack, state: State, news: e.Event, at: datetime) -> list[Happening]:
    happenings = []
    event: e.Event | None = news
    while event is not None:
        following = fold(state, event, at)
        require_legal(state.phase, following.phase)
        happenings.append(Happening(event, state := following))
        event = None if state.phase in ENDINGS else _next(pack, state)
    return happenings


def need(state: State) -> Need:
    if state.phase is Phase.REASONING:
        return Need.MODEL
    if state.at_stage(Stage.SENT):
        return Need.EFFECTS
    resting = state.begun or state.status not in (Status.QUEUED, Status.RUNNING)
    return Need.REST if resting else Need.CONTEXT


def due(state: State) -> datetime | None:
    """When a resting run must be looked at again."""
    if state.phase in ENDINGS:
        return None
    deadline = state.workflow.deadline if workflow.can_leave(state) else None
    wake_at = None if state.approvals else state.wake_at
    return min(filter(None, [wake_at, deadline, *(each.expires_at for each in state.approvals)]), default=None)


def model_of(pack: Pack, state: State) -> str:
    return state.fallback or state.model or pack.processes[state.workflow.state].model


def _next(pack: Pack, state: State) -> e.Event | None:
    if not state.cancelling:
        return _STEPS.get(state.phase, _go_on)(pack, state)
    return (
        e.ApprovalClosed(id=state.approvals[0].id, cause="withdrawn")
        if state.approvals
        else failing.cancelled(pack, state)
    )


def _wait(pack: Pack, state: State) -> None:
    return None


def _select(pack: Pack, state: State) -> e.Event | None:
    return verifying.check(pack, state) if state.answer else _go_on(pack, state)


def _conclude(pack: Pack, state: State) -> e.Event | None:
    here = pack.state(state.workflow.state)
    if state.output_faults and here and here.end:
        return failing.fail(pack, state, e.Error(code="INVALID_OUTPUT", message="; ".join(state.output_faults)))
    if state.output_faults:
        return _go_on(pack, state)
    if here and here.agent:
        return workflow.leave(pack, state, here, Outcome(result=verifying.output_of(pack, state)))
    extracts = pack.spec.memory and pack.spec.memory.extract and not state.dry
    return e.ExtractionRequested() if extracts else _complete(pack, state)


def _complete(pack: Pack, state: State) -> e.Event:
    return e.RunCompleted(output=verifying.output_of(pack, state))


def _go_on(pack: Pack, state: State) -> e.Event | None:
    """What holds the run up comes first, then open calls, then new work."""
    if state.workflow.state and (event := workflow.overruled(pack, state)):
        return event
    if state.approvals:
        return _expire(state) or calls.ask_together(pack, state)
    if state.given_up:
        return failing.fail(pack, state, state.given_up)
    if state.alarm:
        return recovery.ask(pack, state, e.ApprovalKind.RETRY, state.alarm, quarantines=True)
    if state.calls:
        return calls.advance(pack, state)
    if state.failing:
        return failing.compensate(pack, state, state.failing)
    if state.model_fault:
        return recovery.recover_model(pack, state, state.model_fault)
    if state.wake_at or not state.begun:
        return None
    return _work(pack, state, pack.spec.workflow.start) if pack.spec.workflow else _reason(pack, state)


def _expire(state: State) -> e.ApprovalClosed | None:
    late = [each for each in state.approvals if each.expires_at and each.expires_at <= state.now]
    return e.ApprovalClosed(id=late[0].id, cause="expired") if late else None


def _reason(pack: Pack, state: State) -> e.Event:
    if error := limits.before_model(pack.limits, state):
        return failing.fail(pack, state, error)
    return e.ModelRequested(step=state.steps + 1, model=model_of(pack, state))


def _work(pack: Pack, state: State, start: str) -> e.Event | None:
    position, here = state.workflow, pack.state(state.workflow.state)
    if here is None:
        return workflow.move(pack, state, start, "workflow")
    if here.end and here.end.fail:
        return failing.fail(pack, state, e.Error(code="WORKFLOW_FAILED", message=here.end.fail))
    if here.end:
        return verifying.check(pack, state)
    if not position.begun:
        return workflow.begin(pack, state, here)
    if position.awaited_signal or position.awaits_operator:
        return None
    return workflow.leave(pack, state, here, position.outcome) if position.outcome else _reason(pack, state)


# In every other state the run goes on from where it was left.
_STEPS: dict[Phase, Callable[[Pack, State], e.Event | None]] = {
    Phase.INITIALIZED: _wait,
    Phase.REASONING: _wait,
    Phase.ACTION_SELECTED: _select,
    Phase.VERIFYING: _conclude,
    Phase.MEMORY_SYNC: _complete,
}
