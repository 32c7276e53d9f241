"""The way of a call: validate, police, ask, send. Writes go one at a time and in order; reads may overlap."""

from datetime import timedelta

from domainpacks.builtins import CHOOSE_NEXT, LOAD_SKILL
from domainpacks.compiled import Pack
from domainpacks.spec import Rule, Tool
from hypha_core.faults import nearest
from hypha_core.policy import Effect, Verdict, judge
from runs.harness import events as e
from runs.harness import limits
from runs.harness.failing import fail
from runs.harness.recovery import ask, recover_call
from runs.harness.state import OpenCall, Stage, State

CONCURRENT_READS = 8


def advance(pack: Pack, state: State) -> e.Event | None:
    first = {call.stage: call for call in reversed(state.calls)}
    if Stage.SENT in first:
        return _overlap(pack, state)
    if call := first.get(Stage.DENIED):
        return e.EffectRefused(call=call.number, code="DENIED", message=denial(pack, state, call.verdict))
    if call := first.get(Stage.REJECTED):
        return e.EffectRefused(call=call.number, code="REJECTED", message=f"The call was not made. {call.rejection}")
    if (call := first.get(Stage.FAULTED)) and call.fault:
        return recover_call(pack, state, call, call.fault)
    if call := first.get(Stage.NEW):
        return _within_limits(pack, state, call) or screen(pack, state, call)
    if state.wake_at:
        return None
    call = next(call for call in state.calls if call.stage is not Stage.DONE)
    if call.stage is Stage.NEEDS_REVIEW:
        return _request_review(pack, state, call)
    return _within_limits(pack, state, call) or _second_thoughts(pack, state, call) or _start(pack, call)


def ask_together(pack: Pack, state: State) -> e.Event | None:
    """All of one reply's approvals open at once, so that a person sees them side by side."""
    waiting = state.at_stage(Stage.NEEDS_REVIEW)
    together = waiting and state.approvals[-1].kind is e.ApprovalKind.EFFECT
    return _request_review(pack, state, waiting[0]) if together else None


def screen(pack: Pack, state: State, call: OpenCall) -> e.EffectRefused | e.PolicyChecked:
    offered = pack.processes[state.workflow.state].tools if call.purpose is e.Purpose.MODEL else pack.tools
    tool = offered.get(call.call.tool)
    if tool is None:
        message = f"There is no tool called {call.call.tool!r}.{nearest(call.call.tool, offered)}"
        return e.EffectRefused(call=call.number, code="UNKNOWN_TOOL", message=message)
    if faults := _faults(pack, state, tool, call):
        message = f"The call was not made, because its arguments are invalid: {'; '.join(faults)}"
        return e.EffectRefused(call=call.number, code="INVALID_ARGUMENTS", message=message)
    verdict = _judge(pack, state, tool, call)
    return e.PolicyChecked(call=call.number, effect=verdict.effect, rules=verdict.rules)


def denial(pack: Pack, state: State, verdict: Verdict | None) -> str:
    return " ".join(["Policy denies this call.", *_reasons(_matched(pack, state, verdict))])


def _within_limits(pack: Pack, state: State, call: OpenCall) -> e.Event | None:
    """Undoing, looking up and settling a doubt are owed whatever has been spent."""
    owed = call.in_doubt or call.purpose in (e.Purpose.COMPENSATION, e.Purpose.RECONCILIATION)
    error = None if owed else limits.before_call(pack.limits, state, call.number)
    return error and fail(pack, state, error)


def _second_thoughts(pack: Pack, state: State, call: OpenCall) -> e.PolicyChecked | None:
    """A rule such as "one refund a run" must see the calls that came before this one in the same reply."""
    verdict = _judge(pack, state, pack.tools[call.call.tool], call) if call.stale else None
    if verdict is None or verdict.effect is Effect.ALLOW:
        return None
    return e.PolicyChecked(call=call.number, effect=verdict.effect, rules=verdict.rules)


def _faults(pack: Pack, state: State, tool: Tool, call: OpenCall) -> list[str]:
    arguments = call.call.arguments
    if call.cut_off:
        return ["the reply was cut off at the output limit"]
    if not isinstance(arguments, dict):
        return ["they are not a whole JSON object" if call.purpose is e.Purpose.MODEL else str(arguments)]
    if faults := pack.faults(tool.input, arguments):
        return faults
    name, choices = choices_for(pack, state, tool)
    return [f"{name} must be one of {', '.join(choices)}"] if name and arguments[name] not in choices else []


def choices_for(pack: Pack, state: State, tool: Tool) -> tuple[str | None, tuple[str, ...]]:
    """The argument of a built-in tool that the present workflow state narrows, and what it may be."""
    if tool is LOAD_SKILL:
        return "name", pack.processes[state.workflow.state].skills
    if tool is CHOOSE_NEXT and (here := pack.state(state.workflow.state)):
        return "to", tuple(edge.to for edge in here.next if edge.by == "model")
    return None, ()


def _judge(pack: Pack, state: State, tool: Tool, call: OpenCall) -> Verdict:
    rules = [(rule.when, rule.effect) for rule in pack.processes[state.workflow.state].rules]
    about = {"name": tool.name, "sideEffect": tool.side_effect.value, "connection": tool.connection}
    verdict = judge(rules, {**state.facts, "tool": about, "args": call.call.arguments}, reads_only=tool.reads_only)
    if verdict.effect is Effect.ALLOW and state.restored and not tool.reads_only:
        verdict = Verdict(Effect.REVIEW)
    if verdict.effect is Effect.REVIEW and (met := call.approved_under):
        # A person has approved these arguments, unless they now call for somebody else.
        demand = _demand(_matched(pack, state, verdict))
        if set(demand.roles) <= set(met.roles) and demand.other_person <= met.other_person:
            return Verdict(Effect.ALLOW, verdict.rules)
    return verdict


def _matched(pack: Pack, state: State, verdict: Verdict | None) -> list[Rule]:
    return [pack.processes[state.workflow.state].rules[position] for position in verdict.rules] if verdict else []


def _reasons(rules: list[Rule]) -> list[str]:
    return [rule.reason for rule in rules if rule.reason]


def _demand(rules: list[Rule]) -> e.Demand:
    roles = tuple(sorted({rule.role for rule in rules if rule.role}))
    return e.Demand(roles=roles, other_person=any(rule.other_person for rule in rules))


def _request_review(pack: Pack, state: State, call: OpenCall) -> e.ApprovalRequested:
    rules = _matched(pack, state, call.verdict)
    reasons = _reasons(rules) or ["A rule asks for review." if rules else "No rule allows this call."]
    if state.restored:
        reasons.insert(0, "The run was restored from a backup, so this may have been done already.")
    if state.dry and not pack.tools[call.call.tool].reads_only:
        reasons.insert(0, "This is a fork that performs no writes, whatever is decided.")
    seconds = min((rule.expires for rule in rules if rule.expires), default=pack.spec.approvals_expire)
    expires_at = state.now + timedelta(seconds=seconds)
    return ask(
        pack, state, e.ApprovalKind.EFFECT, " ".join(reasons), call, demand=_demand(rules), expires_at=expires_at
    )


def _overlap(pack: Pack, state: State) -> e.EffectStarted | None:
    """Start the next call too, if it and all that are in flight before it only read."""
    if len(state.at_stage(Stage.SENT)) >= CONCURRENT_READS:
        return None
    for call in state.calls:
        if call.stage is Stage.ALLOWED and pack.tools[call.call.tool].reads_only:
            held_up = _within_limits(pack, state, call) or _second_thoughts(pack, state, call)
            return None if held_up else _start(pack, call)
        if call.stage is not Stage.DONE and (call.stage is not Stage.SENT or call.writes):
            break
    return None


def _start(pack: Pack, call: OpenCall) -> e.EffectStarted:
    return e.EffectStarted(call=call.number, tool=call.call.tool, writes=not pack.tools[call.call.tool].reads_only)
