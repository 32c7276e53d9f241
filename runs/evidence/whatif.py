"""What a candidate version would have said to the calls of real runs. Only their events are read."""

from collections.abc import Iterator
from typing import Literal
from uuid import UUID

from msgspec.structs import replace

from access.principals import Principal, Right
from access.problems import Problem, invalid
from access.wire import Wire
from domainpacks.compiled import Pack
from domainpacks.compiler import document_of
from domainpacks.spec import PackSpec
from hypha_core.jsontext import Json, content_hash
from hypha_core.policy import Effect
from runs import entitlement, history, submitting
from runs.evidence import trace
from runs.harness import calls, limits
from runs.harness import events as e
from runs.harness.state import OpenCall, State

DEFAULT_RUNS, MAX_RUNS = 100, 2000

Treatment = Literal["allow", "hold", "deny"]
_TREATMENTS: dict[Effect, Treatment] = {Effect.ALLOW: "allow", Effect.REVIEW: "hold", Effect.DENY: "deny"}


class ChangedCall(Wire):
    run_id: UUID
    seq: int
    tool: str
    arguments: Json
    before: Treatment
    after: Treatment
    why: str


class RefusedInput(Wire):
    run_id: UUID
    why: str


class WhatIf(Wire):
    pack: str
    version: str
    runs: int = 0
    calls: int = 0
    changes: list[ChangedCall] = []
    refused_inputs: list[RefusedInput] = []


def what_if(principal: Principal, candidate: PackSpec, last: int = DEFAULT_RUNS) -> WhatIf:
    """Each call is judged on the facts that its run really had then, so one difference does not hide the next."""
    principal.require(Right.OPERATE)
    if not 1 <= last <= MAX_RUNS:
        raise invalid(f"last: from 1 to {MAX_RUNS:,} runs.")
    pack, found = compiled(candidate), WhatIf(pack=candidate.id, version=candidate.version)
    real = entitlement.runs(principal).filter(pack_version__pack=candidate.id, forked_from=None)
    for run_id in real.filter(session__closed_at=None).order_by("-id").values_list("id", flat=True)[:last]:
        events = history.recorded(run_id)
        if not any(isinstance(each.event, e.Erased) for each in events):
            found.runs += 1
            for before, event, _ in trace.moments(run_id, events):
                _examine(found, pack, before, event)
    return found


def compiled(spec: PackSpec) -> Pack:
    """As it would be once published."""
    return Pack.of(spec, content_hash(document_of(spec)))


def _examine(found: WhatIf, pack: Pack, state: State, event: e.Event) -> None:
    match event:
        case e.RunSubmitted():
            found.refused_inputs += _refusals(pack, state.run_id, event)
        case e.PolicyChecked() | e.EffectRefused(code="UNKNOWN_TOOL" | "INVALID_ARGUMENTS"):
            found.calls += 1
            call, before = state.numbered(event.call), _treatment(event)
            after, why = _judge(pack, state, call)
            if after != before:
                about = {"run_id": state.run_id, "seq": state.seq + 1, "tool": call.call.tool}
                found.changes.append(
                    ChangedCall(**about, arguments=call.call.arguments, before=before, after=after, why=why)
                )


def _refusals(pack: Pack, run_id: UUID, submitted: e.RunSubmitted) -> Iterator[RefusedInput]:
    try:
        submitting.accept(pack, submitted.input, submitted.user_id)
    except Problem as problem:
        yield RefusedInput(run_id=run_id, why=problem.detail)


def _treatment(event: e.PolicyChecked | e.EffectRefused) -> Treatment:
    return _TREATMENTS[event.effect] if isinstance(event, e.PolicyChecked) else "deny"


def _judge(pack: Pack, state: State, call: OpenCall) -> tuple[Treatment, str]:
    if state.workflow.state not in pack.processes:
        state = replace(state, workflow=replace(state.workflow, state=None))
    if call.purpose is e.Purpose.MODEL and state.steps > pack.limits.steps:
        return "deny", f"The run would have used its {pack.limits.steps} model calls."
    owed = call.purpose in (e.Purpose.COMPENSATION, e.Purpose.RECONCILIATION)
    if not owed and (error := limits.before_call(pack.limits, state, call.number)):
        return "deny", error.message
    screened = calls.screen(pack, state, call)
    if isinstance(screened, e.EffectRefused):
        return "deny", screened.message
    rules = [pack.processes[state.workflow.state].rules[position] for position in screened.rules]
    default = "No rule matches, and it only reads." if screened.effect is Effect.ALLOW else "No rule allows this call."
    return _treatment(screened), "; ".join(rule.reason or rule.when for rule in rules) or default
