"""Checks an answer against the output contract, and says what follows from the verdict."""

from domainpacks.compiled import Pack
from domainpacks.contracts import unmet
from hypha_core.expressions import ExpressionError
from hypha_core.jsontext import Json
from runs.harness import events as e
from runs.harness import workflow
from runs.harness.messages import Reply
from runs.harness.parsing import json_in, without_reasoning
from runs.harness.state import State


def check(pack: Pack, state: State) -> e.OutputChecked:
    try:
        output = output_of(pack, state)
    except (ValueError, ExpressionError) as error:
        return e.OutputChecked(faults=(str(error),))
    here = pack.state(state.workflow.state)
    faults = pack.faults(pack.processes[state.workflow.state].output, output)
    if not faults and here and here.agent:
        faults = workflow.dead_end(state, here, output)
    elif not faults:
        faults = unmet(pack.spec.ensures, {**state.facts, "output": output})
    return e.OutputChecked(faults=tuple(faults))


def output_of(pack: Pack, state: State) -> Json:
    here = pack.state(state.workflow.state)
    if here and here.end:
        return workflow.output_of(state, here.end)
    return _read(state.answer or Reply(), structured=pack.processes[state.workflow.state].output is not None)


def _read(answer: Reply, *, structured: bool) -> Json:
    text = without_reasoning(answer.text)
    if answer.cut_off:
        raise ValueError("it was cut off at the output limit, so it must be shorter")
    if not text.strip():
        raise ValueError("it is empty")
    try:
        return json_in(text) if structured else text
    except ValueError as error:
        raise ValueError(f"it is not one JSON value ({error})") from None
