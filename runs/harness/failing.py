"""How a run fails: what it committed is undone first, newest first, where the pack names a way."""

from collections.abc import Mapping

from domainpacks.compiled import Pack
from domainpacks.spec import ToolCall
from hypha_core.expressions import ExpressionError, evaluate
from hypha_core.jsontext import Json
from runs.harness import events as e
from runs.harness.state import OpenCall, State


def fail(pack: Pack, state: State, error: e.Error) -> e.Event:
    if state.failing is None and any(pack.tools[call.call.tool].compensate for call in state.committed):
        return e.RunFailing(error=error)
    return e.RunFailed(error=_with_what_is_left(pack, state, state.failing or error))


def compensate(pack: Pack, state: State, error: e.Error) -> e.Event:
    for call in reversed(state.committed):
        if (undo := pack.tools[call.call.tool].compensate) and call.outcome:
            facts = {**facts_about(state, call), "result": call.outcome.result}
            arguments = arguments_of(undo, facts, call.call.arguments)
            return e.CallPlanned(
                purpose=e.Purpose.COMPENSATION, tool=undo.tool, arguments=arguments, subject=call.number
            )
    return fail(pack, state, error)


def cancelled(pack: Pack, state: State) -> e.RunCancelled:
    if state.failing:
        return e.RunCancelled(error=_with_what_is_left(pack, state, state.failing))
    doubts = _doubts(state)
    return e.RunCancelled(error=e.Error(code="OUTCOME_UNKNOWN", message=doubts[0]) if doubts else None)


def facts_about(state: State, call: OpenCall) -> dict[str, Json]:
    return {**state.facts, "args": call.call.arguments, "effect": {"key": state.idempotency_key(call.number)}}


def arguments_of(planned: ToolCall, facts: Mapping[str, Json], default: Json) -> Json:
    """Where one cannot be computed, the cause stands in for them, and the call is refused as invalid."""
    if planned.arguments is None:
        return default
    try:
        return {name: evaluate(source, facts) for name, source in planned.arguments.items()}
    except ExpressionError as error:
        return str(error)


def _with_what_is_left(pack: Pack, state: State, error: e.Error) -> e.Error:
    """The error, and every write that a person must now look after."""
    begun = [call.call.tool for call in state.calls if call.purpose is e.Purpose.COMPENSATION and call.outcome is None]
    owed = [undo.tool for call in state.committed if (undo := pack.tools[call.call.tool].compensate)]
    left = [*state.not_undone, *begun, *owed]
    notes = [error.message, *_doubts(state), *([f"Undoing failed in: {', '.join(left)}."] if left else [])]
    return e.Error(code=error.code, message=" ".join(notes))


def _doubts(state: State) -> list[str]:
    tools = [*state.unsettled, *(call.call.tool for call in state.calls if call.in_doubt and call.outcome is None)]
    return [f"Sent, with no known outcome: {', '.join(tools)}."] if tools else []
