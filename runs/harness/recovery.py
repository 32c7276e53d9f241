"""What follows a fault of the model or of a tool."""

import zlib
from collections.abc import Callable
from datetime import timedelta
from enum import Enum, auto
from typing import Any, NamedTuple

from domainpacks.compiled import Pack
from hypha_core.expressions import holds
from runs.harness import events as e
from runs.harness import limits
from runs.harness.failing import arguments_of, facts_about, fail
from runs.harness.messages import Fault, FaultKind
from runs.harness.state import OpenCall, State

FIRST_BACKOFF_SECONDS, LONGEST_BACKOFF_SECONDS = 1.0, 60.0
CHOICES = {e.ApprovalKind.UNKNOWN_OUTCOME: ("happened", "not_happened")}


class Remedy(Enum):
    RECONCILE = auto()
    QUARANTINE = auto()
    ASK_A_PERSON = auto()
    FALL_BACK = auto()
    FAIL = auto()
    RETRY = auto()


class Trouble(NamedTuple):
    kind: FaultKind
    retries_spent: bool
    # A write that may have happened.
    in_doubt: bool = False
    idempotent: bool = False
    can_look_up: bool = False
    has_fallback: bool = False

    @property
    def unrepeatable(self) -> bool:
        """Sending it again cannot end the doubt. Nor may the model be told no: it would call under a new key."""
        hopeless = self.retries_spent or self.kind in (*_FINAL, FaultKind.CONFIGURATION)
        return self.in_doubt and (hopeless or not self.idempotent)


_FINAL = (FaultKind.REFUSED, FaultKind.OVERFLOW)

# The first that applies. Cancellation comes before all of them, and a run that fails compensates first.
REMEDIES: list[tuple[Callable[[Trouble], bool], Remedy]] = [
    (lambda t: t.unrepeatable and t.can_look_up, Remedy.RECONCILE),
    (lambda t: t.unrepeatable, Remedy.QUARANTINE),
    (lambda t: t.kind is FaultKind.CONFIGURATION, Remedy.ASK_A_PERSON),
    (lambda t: t.kind in _FINAL and t.has_fallback, Remedy.FALL_BACK),
    (lambda t: t.kind in _FINAL, Remedy.FAIL),
    (lambda t: t.kind is FaultKind.CIRCUIT_OPEN, Remedy.RETRY),
    (lambda t: t.retries_spent, Remedy.ASK_A_PERSON),
    (lambda t: True, Remedy.RETRY),
]


def remedy(trouble: Trouble) -> Remedy:
    return next(remedy for applies, remedy in REMEDIES if applies(trouble))


def recover_model(pack: Pack, state: State, fault: Fault) -> e.Event:
    fallback = pack.spec.agent.fallback if pack.spec.agent and state.fallback is None else None
    match remedy(Trouble(fault.kind, state.model_attempts > pack.limits.retries, has_fallback=bool(fallback))):
        case Remedy.FALL_BACK if fallback:
            return e.ModelSwitched(model=fallback)
        case Remedy.RETRY:
            return _retry(pack, state, fault, state.model_attempts, None)
        case Remedy.ASK_A_PERSON if _unattended(pack):
            return fail(pack, state, e.Error(code="MODEL_UNAVAILABLE", message=fault.message))
        case Remedy.ASK_A_PERSON:
            return ask(pack, state, e.ApprovalKind.RETRY, f"The model cannot be called: {_sentence(fault)}")
    return fail(pack, state, e.Error(code="MODEL_REFUSED", message=fault.message))


def recover_call(pack: Pack, state: State, call: OpenCall, fault: Fault) -> e.Event:
    tool, spent = pack.tools[call.call.tool], call.attempts > pack.limits.retries
    if settled := _settled_by_look_up(pack, state, call, may_resend=not spent):
        return settled
    can_look_up = bool(tool.reconcile) and call.look_up is None
    match remedy(Trouble(fault.kind, spent, call.in_doubt, tool.idempotent, can_look_up)):
        case Remedy.RECONCILE if plan := tool.reconcile:
            return e.CallPlanned(
                purpose=e.Purpose.RECONCILIATION,
                tool=plan.tool,
                arguments=arguments_of(plan, facts_about(state, call), call.call.arguments),
                subject=call.number,
                not_before=state.now + timedelta(seconds=plan.after),
            )
        case Remedy.QUARANTINE:
            return ask(pack, state, e.ApprovalKind.UNKNOWN_OUTCOME, _sentence(fault), call, quarantines=True)
        case Remedy.RETRY:
            return _retry(pack, state, fault, call.attempts, call)
    # A person is better asked about a write itself than about its look-up.
    if call.purpose is e.Purpose.RECONCILIATION or _unattended(pack):
        return e.EffectRefused(call=call.number, code="REJECTED", message=fault.message)
    return ask(pack, state, e.ApprovalKind.RETRY, f"The tool cannot be called: {_sentence(fault)}", call)


def ask(
    pack: Pack, state: State, kind: e.ApprovalKind, reason: str, call: OpenCall | None = None, **more: Any
) -> e.ApprovalRequested:
    # Silence rejects, but silence cannot say whether a refund was paid.
    expires = kind is not e.ApprovalKind.UNKNOWN_OUTCOME
    fields = {
        "choices": CHOICES.get(kind, ("approve", "reject")),
        "expires_at": state.now + timedelta(seconds=pack.spec.approvals_expire) if expires else None,
        **({"call": call.number, "tool": call.call.tool, "arguments": call.call.arguments} if call else {}),
        **more,
    }
    return e.ApprovalRequested(id=state.approval_id(state.approval_count + 1), kind=kind, reason=reason, **fields)


def _settled_by_look_up(pack: Pack, state: State, call: OpenCall, *, may_resend: bool) -> e.OutcomeSettled | None:
    plan = pack.tools[call.call.tool].reconcile
    if plan is None or call.look_up is None or call.look_up.failed:
        return None
    happened = holds(plan.happened, {**facts_about(state, call), "result": call.look_up.result})
    if happened is None or not (happened or may_resend):
        return None
    return e.OutcomeSettled(call=call.number, happened=happened)


def _retry(pack: Pack, state: State, fault: Fault, attempts: int, call: OpenCall | None) -> e.Event:
    delay = fault.retry_after + _backoff(state, attempts + state.crashes)
    owed = call is not None and (call.in_doubt or call.purpose is e.Purpose.RECONCILIATION)
    if state.seconds + delay >= pack.limits.time and not (owed or state.failing):
        return fail(pack, state, limits.out_of_time(pack.limits))
    at = state.now + timedelta(seconds=min(delay, pack.limits.time))
    return e.RetryScheduled(call=call.number if call else None, at=at)


def _backoff(state: State, failures: int) -> float:
    """Jittered by the run and the moment in it, so that runs spread out and replay still agrees."""
    if failures == state.crashes == 1:
        return 0
    jitter = zlib.crc32(b"%b%d" % (state.run_id.bytes, state.seq)) / 2**33 + 0.5
    return jitter * min(FIRST_BACKOFF_SECONDS * 2.0 ** min(failures - 1, 16), LONGEST_BACKOFF_SECONDS)


def _unattended(pack: Pack) -> bool:
    return bool(pack.spec.agent and pack.spec.agent.unattended)


def _sentence(fault: Fault) -> str:
    return fault.message.rstrip(". ") + "."
