"""Checks every expression and template of a pack against the facts that a run gives it in that place."""

from collections.abc import Iterator, Sequence

from domainpacks.checks import cel, templates
from domainpacks.checks.shapes import ANY, TEXT, Shape
from domainpacks.compiled import Pack
from domainpacks.faults import Fault, Location
from domainpacks.spec import PackSpec, Rule, Tool, ToolCall, WorkflowState

Facts = dict[str, Shape]


def faults(spec: PackSpec) -> Iterator[Fault]:
    pack = Pack.of(spec, "")
    before = {"input": _described(spec.input), "user": Shape.record({"id": TEXT})}
    during = before | {
        "state": Shape.one_of([None, *spec.states]),
        "data": Shape.record({name: _recorded(state) for name, state in spec.states.items()}),
        "results": Shape.record(dict.fromkeys(pack.tools, ANY)),
    }
    after = during | {"output": ANY if spec.workflow and spec.output is None else _described(spec.output)}
    if spec.agent and spec.agent.prompt:
        yield from _template(("agent", "prompt"), spec.agent.prompt, before)
    for key, conditions, facts in (("requires", spec.requires, before), ("ensures", spec.ensures, after)):
        for position, condition in enumerate(conditions):
            yield from _expression((key, position, "that"), condition.that, facts, condition=True)
    yield from _policy(("policy",), spec.policy, during, list(pack.tools.values()))
    for position, tool in enumerate(spec.tools):
        yield from _recovery(("tools", position), tool, during)
    for name, state in spec.states.items():
        yield from _state(("workflow", "states", name), state, during, list(pack.processes[name].tools.values()))


def _described(schema: dict[str, object] | None) -> Shape:
    """Without a schema, an input or an agent's output is text."""
    return TEXT if schema is None else Shape.of(schema)


def _recorded(state: WorkflowState) -> Shape:
    if state.agent:
        return _described(state.agent.output)
    if state.person:
        return Shape.record({"decision": Shape.one_of(state.person.choices), "reason": ANY, "by": TEXT})
    if state.signal:
        return Shape.of(state.signal.input)
    return Shape.of({"type": "null"}) if state.sleep else ANY


def _policy(location: Location, rules: Sequence[Rule], facts: Facts, tools: list[Tool]) -> Iterator[Fault]:
    for position, rule in enumerate(rules):
        for cause in cel.faults(rule.when, facts, condition=True, tools=tools):
            yield Fault((*location, position, "when"), cause)


def _recovery(location: Location, tool: Tool, during: Facts) -> Iterator[Fault]:
    facts = during | {"args": Shape.of(tool.input), "effect": Shape.record({"key": TEXT})}
    yield from _arguments((*location, "compensate"), tool.compensate, facts | {"result": ANY})
    yield from _arguments((*location, "reconcile"), tool.reconcile, facts)
    if tool.reconcile:
        at = (*location, "reconcile", "happened")
        yield from _expression(at, tool.reconcile.happened, facts | {"result": ANY}, condition=True)


def _state(location: Location, state: WorkflowState, facts: Facts, tools: list[Tool]) -> Iterator[Fault]:
    if state.agent:
        yield from _template((*location, "agent", "goal"), state.agent.goal, facts)
        yield from _policy((*location, "agent", "policy"), state.agent.policy, facts, tools)
    if state.person:
        yield from _template((*location, "person", "prompt"), state.person.prompt, facts)
    if state.end and state.end.output:
        yield from _expression((*location, "end", "output"), state.end.output, facts)
    yield from _arguments((*location, "tool"), state.tool, facts)
    for position, edge in enumerate(state.next):
        if edge.when:
            yield from _expression((*location, "next", position, "when"), edge.when, facts, condition=True)


def _arguments(location: Location, call: ToolCall | None, facts: Facts) -> Iterator[Fault]:
    for name, source in ((call and call.arguments) or {}).items():
        yield from _expression((*location, "arguments", name), source, facts)


def _expression(location: Location, source: str, facts: Facts, *, condition: bool = False) -> Iterator[Fault]:
    return (Fault(location, cause) for cause in cel.faults(source, facts, condition=condition))


def _template(location: Location, source: str, facts: Facts) -> Iterator[Fault]:
    return (Fault(location, cause, line=line) for cause, line in templates.faults(source, facts))
