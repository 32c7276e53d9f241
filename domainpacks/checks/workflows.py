"""Whether a workflow is a graph in which every state can be reached and every run can end."""

from collections.abc import Iterable, Iterator, Mapping

from domainpacks import builtins
from domainpacks.checks import governance, names, tools
from domainpacks.faults import Fault, Location
from domainpacks.spec import AgentWork, PackSpec, Workflow, WorkflowState
from hypha_core.policy import Effect

KINDS = ("agent", "tool", "person", "signal", "sleep", "end")


def faults(spec: PackSpec) -> Iterator[Fault]:
    if not spec.workflow:
        return
    callable_tools = tools.callable_in(spec)
    for name, state in spec.states.items():
        at = ("workflow", "states", name)
        yield from _work(at, state)
        yield from _ending(at, state) if state.end else _edges(at, state)
        if state.agent:
            yield from _agent((*at, "agent"), state.agent, spec)
        if state.tool:
            yield from tools.call_faults((*at, "tool"), state.tool, callable_tools)
    # A misspelt target would also show as states that are cut off.
    yield from list(_targets(spec.workflow)) or _paths(spec.workflow)


def _work(at: Location, state: WorkflowState) -> Iterator[Fault]:
    kinds = [kind for kind in KINDS if getattr(state, kind) is not None]
    if len(kinds) != 1:
        found = f"has {' and '.join(kinds)}" if kinds else "has none; a plain end is `end: {}`"
        yield Fault(at, f"A state has exactly one of {', '.join(KINDS)}. This {found}.")
    if state.person:
        yield from names.repeated((*at, "person", "choices"), "choice", state.person.choices)
    if state.sleep and state.timeout and state.timeout.after >= state.sleep:
        yield Fault((*at, "timeout"), "The sleep ends before this timeout could fire.")


def _ending(at: Location, state: WorkflowState) -> Iterator[Fault]:
    for key in ("next", "timeout"):
        if getattr(state, key):
            yield Fault((*at, key), f"A run stops in an end state, so `{key}` would never apply.")
    if state.end and state.end.output and state.end.fail is not None:
        yield Fault((*at, "end", "output"), "A run that fails has no output.")


def _edges(at: Location, state: WorkflowState) -> Iterator[Fault]:
    if not state.next and exits(state):
        yield Fault(at, "This state needs `next`, for when its work is done.")
    always = None
    for position, edge in enumerate(state.next):
        if edge.by == "model" and not state.agent:
            yield Fault((*at, "next", position, "by"), "Only a state that runs an agent has a model to choose an edge.")
        if always and edge.by != "operator":
            cause = f"Edges are tried in order, and the one to {always!r} above has no `when`, so it is always taken."
            yield Fault((*at, "next", position), cause)
        elif edge.by == "workflow" and edge.when is None:
            always = edge.to


def _agent(at: Location, work: AgentWork, spec: PackSpec) -> Iterator[Fault]:
    if not spec.agent:
        yield Fault(at, "A state that runs an agent needs the pack's `agent`, for its instructions and limits.")
    offered = {tool.name for tool in (*spec.tools, *builtins.tools_for(spec))}
    for position, name in enumerate(work.tools or ()):
        yield from names.unknown((*at, "tools", position), "tool", name, offered)
    for position, name in enumerate(work.skills or ()):
        yield from names.unknown((*at, "skills", position), "skill", name, [skill.name for skill in spec.skills])
    yield from governance.rule_faults((*at, "policy"), work.policy)
    for position, rule in enumerate(work.policy):
        if rule.effect is Effect.ALLOW:
            yield Fault((*at, "policy", position, "effect"), "A state may only narrow the policy: deny or review.")


def exits(state: WorkflowState) -> dict[Location, str]:
    """Each state that can follow, by where it is named."""
    found: dict[Location, str] = {("next", position, "to"): edge.to for position, edge in enumerate(state.next)}
    if state.timeout:
        found["timeout", "to"] = state.timeout.to
    if state.tool and state.tool.on_error:
        found["tool", "onError"] = state.tool.on_error
    return found


def _targets(workflow: Workflow) -> Iterator[Fault]:
    yield from names.unknown(("workflow", "start"), "state", workflow.start, workflow.states)
    for name, state in workflow.states.items():
        for location, target in exits(state).items():
            yield from names.unknown(("workflow", "states", name, *location), "state", target, workflow.states)


def _paths(workflow: Workflow) -> Iterator[Fault]:
    after = {name: [] if state.end else list(exits(state).values()) for name, state in workflow.states.items()}
    before: dict[str, list[str]] = {name: [] for name in after}
    for name, targets in after.items():
        for target in targets:
            before[target].append(name)
    reached = _closure([workflow.start], after)
    ending = _closure((name for name, state in workflow.states.items() if state.end), before)
    for name in workflow.states:
        if name not in reached:
            yield Fault(("workflow", "states", name), f"No path leads here from the start, {workflow.start!r}.")
        elif name not in ending:
            yield Fault(("workflow", "states", name), "This is a dead end: no path leads from here to an end state.")


def _closure(starts: Iterable[str], edges: Mapping[str, list[str]]) -> set[str]:
    found, waiting = set(), list(starts)
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += edges[name]
    return found
