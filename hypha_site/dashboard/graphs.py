"""The harness and a workflow as nodes and edges, with the path that a run took. The browser lays them out."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise

from domainpacks.spec import Workflow, WorkflowState
from hypha_core.jsontext import dumps
from runs.harness.lifecycle import Phase

Move = tuple[str, str]

# The lifecycle allows some eighty moves, too many to read. These are drawn always, and others once they are taken.
_USUAL_PATHS = [
    "Initialized ContextBuilt Reasoning ActionSelected PolicyChecked Acting ObservationRecorded Reasoning",
    "ActionSelected Verifying MemorySync Completed",
    "PolicyChecked HumanReview Acting Recovering Compensating Failed",
    "Recovering Quarantined Cancelled",
]
_KINDS = ("agent", "tool", "person", "signal", "sleep", "end")


def harness(phases: Sequence[str]) -> str:
    usual = {move: "" for path in _USUAL_PATHS for move in pairwise(path.split())}
    return _graph(dict.fromkeys(map(str, Phase), ""), usual, [str(phase) for phase, _ in groupby(phases)])


def workflow(spec: Workflow, path: Sequence[str] = ()) -> str:
    labels: dict[Move, list[str]] = {}
    for name, state in spec.states.items():
        for edge in state.next:
            by = "" if edge.by == "workflow" else f"by {edge.by}"
            labels.setdefault((name, edge.to), []).append(" ".join(filter(None, (by, edge.when))))
        if state.timeout:
            labels.setdefault((name, state.timeout.to), []).append("timeout")
        if state.tool and state.tool.on_error:
            labels.setdefault((name, state.tool.on_error), []).append("error")
    nodes = {name: _kind(state) for name, state in spec.states.items()}
    return _graph(nodes, {move: " or ".join(filter(None, each)) for move, each in labels.items()}, path)


def _kind(state: WorkflowState) -> str:
    return next(kind for kind in _KINDS if getattr(state, kind) is not None)


def _graph(nodes: dict[str, str], edges: dict[Move, str], path: Sequence[str]) -> str:
    taken, visited, last = Counter(pairwise(path)), set(path), path[-1] if path else None
    return dumps(
        {
            "nodes": [
                {"name": name, "kind": kind, "visited": name in visited, "current": name == last}
                for name, kind in nodes.items()
            ],
            "edges": [
                {"from": move[0], "to": move[1], "label": label, "taken": taken[move]}
                for move, label in (dict.fromkeys(taken, "") | edges).items()
            ],
        }
    )
