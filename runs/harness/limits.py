"""A run's own limits. They are counted by `fold`, so no restart resets them."""

from domainpacks.spec import Limits
from runs.harness.events import Error
from runs.harness.state import State


def spent(limits: Limits, state: State) -> Error | None:
    """Why nothing more may be started."""
    usage = state.usage
    if state.seconds >= limits.time:
        return out_of_time(limits)
    if limits.tokens and usage.input_tokens + usage.output_tokens >= limits.tokens:
        return Error(code="TOKEN_LIMIT", message=f"The run used its {limits.tokens} tokens.")
    if limits.cost and usage.cost is None:
        return Error(code="COST_UNKNOWN", message="The pack limits cost, and the model's price is not known.")
    if limits.cost and (usage.cost or 0) >= limits.cost:
        return Error(code="COST_LIMIT", message=f"The run spent its ${limits.cost:g}.")
    return None


def before_model(limits: Limits, state: State) -> Error | None:
    if state.repeats >= limits.repeats:
        return Error(code="NO_PROGRESS", message=f"The same call gave the same result {state.repeats} times.")
    if state.repairs > limits.repairs:
        last = f" The last: {'; '.join(state.output_faults)}." if state.output_faults else ""
        return Error(code="UNUSABLE_REPLIES", message=f"{state.repairs} replies in a row could not be used.{last}")
    if state.steps >= limits.steps:
        return Error(code="STEP_LIMIT", message=f"The run used its {limits.steps} model calls.")
    return spent(limits, state)


def before_call(limits: Limits, state: State, number: int) -> Error | None:
    if limits.tool_calls and number > limits.tool_calls:
        return Error(code="TOOL_CALL_LIMIT", message=f"The run used its {limits.tool_calls} tool calls.")
    return spent(limits, state)


def out_of_time(limits: Limits) -> Error:
    return Error(code="TIME_LIMIT", message=f"The run used its {limits.time:g} seconds.")
