"""The application's own states, around the harness: what each sets going, and which edge follows."""

from datetime import timedelta
from typing import Any

from domainpacks.builtins import CHOOSE_NEXT
from domainpacks.compiled import Pack
from domainpacks.spec import Edge, Ending, WorkflowState
from domainpacks.templating import TemplateError, render
from hypha_core.expressions import evaluate, holds
from hypha_core.jsontext import Json, as_text
from runs.harness import events as e
from runs.harness.failing import arguments_of, fail
from runs.harness.recovery import ask
from runs.harness.state import Outcome, Stage, State


def move(pack: Pack, state: State, to: str, by: Any, result: Json = None) -> e.Event:
    workflow, target = pack.spec.workflow, pack.state(to)
    if workflow and state.workflow.moves > workflow.moves:
        return fail(pack, state, e.Error(code="MOVE_LIMIT", message=f"The run used its {workflow.moves} transitions."))
    deadline = state.now + timedelta(seconds=target.timeout.after) if target and target.timeout else None
    return e.WorkflowMoved(to=to, by=by, result=result, deadline=deadline)


def can_leave(state: State) -> bool:
    """Not while a write's outcome is open, and not past a quarantine."""
    return not state.alarm and not any(
        call.stage is Stage.SENT or (call.in_doubt and call.stage is not Stage.DONE) for call in state.calls
    )


def overruled(pack: Pack, state: State) -> e.Event | None:
    """An operator's transition or a timeout ends a state whatever it was doing."""
    position = state.workflow
    here = pack.state(position.state)
    timed_out = position.deadline is not None and position.deadline <= state.now
    if here is None or not (position.requested or timed_out) or not can_leave(state):
        return None
    if state.approvals:
        return e.ApprovalClosed(id=state.approvals[0].id, cause="withdrawn")
    result = position.outcome.result if position.outcome else None
    if position.requested:
        return move(pack, state, position.requested, "operator", result)
    # Work that is done counts, even if it was done late.
    finished = position.outcome and not (position.awaits_operator or state.wake_at)
    return move(pack, state, here.timeout.to, "timeout", result) if here.timeout and not finished else None


def begin(pack: Pack, state: State, here: WorkflowState) -> e.Event:
    try:
        if here.agent:
            return e.GoalSet(text=render(here.agent.goal, state.facts))
        if work := here.person:
            demand = e.Demand(roles=(work.role,) if work.role else (), other_person=work.other_person)
            waits: dict[str, Any] = {"expires_at": None} if here.timeout else {}
            prompt = render(work.prompt, state.facts)
            return ask(pack, state, e.ApprovalKind.WORKFLOW, prompt, choices=(*work.choices,), demand=demand, **waits)
    except TemplateError as error:
        return fail(pack, state, e.Error(code="TEMPLATE_FAILED", message=str(error)))
    if here.tool:
        arguments = arguments_of(here.tool, state.facts, {})
        return e.CallPlanned(purpose=e.Purpose.WORKFLOW, tool=here.tool.tool, arguments=arguments)
    if here.signal:
        return e.WorkflowPaused(signal=here.signal.name)
    return e.WorkflowPaused(until=state.now + timedelta(seconds=here.sleep or 0))


def leave(pack: Pack, state: State, here: WorkflowState, outcome: Outcome) -> e.Event:
    if outcome.failed and here.tool and here.tool.on_error:
        return move(pack, state, here.tool.on_error, "workflow", {"error": outcome.result})
    if outcome.failed:
        return fail(pack, state, e.Error(code="TOOL_FAILED", message=as_text(outcome.result)))
    if edge := open_edge(state, here, outcome.result):
        return move(pack, state, edge.to, edge.by, outcome.result)
    if any(edge.by == "operator" for edge in here.next):
        return e.WorkflowPaused(result=outcome.result)
    message = f"No edge out of {state.workflow.state} is open."
    return fail(pack, state, e.Error(code="NO_TRANSITION", message=message))


def open_edge(state: State, here: WorkflowState, result: Json) -> Edge | None:
    proposal = state.results.get(CHOOSE_NEXT.name, {}).get("to")
    proposed = [edge for edge in here.next if edge.by == "model" and edge.to == proposal]
    automatic = [edge for edge in here.next if edge.by == "workflow"]
    return next((edge for edge in (*proposed, *automatic) if guard_holds(state, edge, result)), None)


def open_to_operator(state: State, here: WorkflowState, to: str) -> bool:
    edges = [edge for edge in here.next if edge.to == to]
    if here.person and not state.workflow.outcome:
        # Otherwise a step that needs a certain person could be passed by any operator.
        edges = [edge for edge in edges if edge.by == "operator"]
    result = state.workflow.outcome.result if state.workflow.outcome else None
    return any(guard_holds(state, edge, result) for edge in edges)


def guard_holds(state: State, edge: Edge, result: Json) -> bool:
    data = {**state.workflow.data, str(state.workflow.state): result}
    return edge.when is None or holds(edge.when, {**state.facts, "data": data}) is True


def dead_end(state: State, here: WorkflowState, result: Json) -> list[str]:
    """What to tell a model whose answer leads nowhere."""
    if open_edge(state, here, result) or any(edge.by == "operator" for edge in here.next):
        return []
    choices = [edge.to for edge in here.next if edge.by == "model" and guard_holds(state, edge, result)]
    if choices:
        return [f"first call {CHOOSE_NEXT.name} with one of {', '.join(choices)}"]
    return [f"it meets none of: {', '.join(edge.when for edge in here.next if edge.when)}"]


def output_of(state: State, ending: Ending) -> Json:
    """Raises ExpressionError."""
    if ending.output:
        return evaluate(ending.output, state.facts)
    return next(reversed(state.workflow.data.values()), None)
