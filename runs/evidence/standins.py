"""What a write that is not performed gets for a receipt."""

from uuid import UUID

from cachetools.func import ttl_cache

from hypha_core.jsontext import canonical
from runs import history
from runs.evidence import trace
from runs.harness import events as e
from runs.harness.state import OpenCall
from runs.models import Run

MARKER = "[Stand-in: this is a rehearsal, so the call was not made. Go on as if it had succeeded.]"


def marker(call: OpenCall) -> e.EffectFinished:
    return e.EffectFinished(call=call.number, result=MARKER, stand_in="marker")


def receipt(fork_id: UUID, call: OpenCall) -> e.EffectFinished:
    """The result of the same call in the fork's source: of several, the first that came no earlier in its run."""
    same = _answered_in_source(fork_id).get(canonical((call.call.tool, call.call.arguments)))
    if not same:
        return marker(call)
    found = next((each for each in same if each.number >= call.number), same[-1])
    return e.EffectFinished(
        call=call.number, result=found.result, failed=found.outcome == "failed", stand_in="recorded"
    )


@ttl_cache(maxsize=16, ttl=10)
def _answered_in_source(fork_id: UUID) -> dict[bytes, list[trace.TracedCall]]:
    """Kept for a moment, or a fork with many writes would read its whole source for each."""
    source_id = Run.objects.values_list("forked_from", flat=True).get(id=fork_id)
    answered: dict[bytes, list[trace.TracedCall]] = {}
    for call in trace.of(source_id, history.recorded(source_id)).calls:
        if call.answered and call.result != MARKER:
            answered.setdefault(canonical((call.tool, call.arguments)), []).append(call)
    return answered
