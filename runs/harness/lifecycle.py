"""The harness's states and the moves between them. No pack can change this table."""

from enum import StrEnum


class Phase(StrEnum):
    INITIALIZED = "Initialized"
    CONTEXT_BUILT = "ContextBuilt"
    REASONING = "Reasoning"
    ACTION_SELECTED = "ActionSelected"
    POLICY_CHECKED = "PolicyChecked"
    ACTING = "Acting"
    OBSERVATION_RECORDED = "ObservationRecorded"
    VERIFYING = "Verifying"
    MEMORY_SYNC = "MemorySync"
    HUMAN_REVIEW = "HumanReview"
    RECOVERING = "Recovering"
    COMPENSATING = "Compensating"
    QUARANTINED = "Quarantined"
    COMPLETED = "Completed"
    FAILED = "Failed"
    CANCELLED = "Cancelled"


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"


class IllegalMove(Exception):
    pass


P = Phase
ENDINGS = {P.COMPLETED: Status.COMPLETED, P.FAILED: Status.FAILED, P.CANCELLED: Status.CANCELLED}
UNFINISHED = (Status.QUEUED, Status.RUNNING, Status.WAITING)

# Trouble can come in any state that is not an ending.
_TROUBLE = {P.RECOVERING, P.COMPENSATING, P.FAILED, P.CANCELLED}
# After a pause or a result, work goes on wherever it was left: with the next call, model turn or workflow state.
_ONWARD = {P.POLICY_CHECKED, P.ACTING, P.OBSERVATION_RECORDED, P.HUMAN_REVIEW, P.QUARANTINED}
_ONWARD |= {P.REASONING, P.ACTION_SELECTED, P.CONTEXT_BUILT}

MOVES: dict[Phase, set[Phase]] = {
    P.INITIALIZED: {P.CONTEXT_BUILT},
    P.CONTEXT_BUILT: {P.REASONING, P.ACTION_SELECTED, P.HUMAN_REVIEW, P.VERIFYING},
    P.REASONING: {P.ACTION_SELECTED},
    P.ACTION_SELECTED: {P.POLICY_CHECKED, P.OBSERVATION_RECORDED, P.VERIFYING, P.CONTEXT_BUILT},
    P.POLICY_CHECKED: {P.ACTING, P.HUMAN_REVIEW, P.OBSERVATION_RECORDED},
    P.ACTING: {P.OBSERVATION_RECORDED},
    P.OBSERVATION_RECORDED: _ONWARD,
    P.VERIFYING: {P.REASONING, P.CONTEXT_BUILT, P.MEMORY_SYNC, P.COMPLETED},
    P.MEMORY_SYNC: {P.COMPLETED},
    P.HUMAN_REVIEW: _ONWARD,
    P.RECOVERING: _ONWARD,
    P.QUARANTINED: _ONWARD,
    P.COMPENSATING: {P.ACTION_SELECTED},
}


def require_legal(source: Phase, target: Phase) -> None:
    if source in ENDINGS or not (target is source or target in MOVES[source] or target in _TROUBLE):
        raise IllegalMove(f"The harness cannot go from {source} to {target}.")
