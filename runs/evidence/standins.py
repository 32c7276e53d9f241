"""What a write that is not performed gets for a receipt."""

from uuid import UUID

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
    source_id = Run.objects.values_list("forked_from", flat=True).get(id=fork_id)
    wanted = (call.call.tool, canonical(call.call.arguments))
    same = [
        each
        for each in trace.of(source_id, history.recorded(source_id)).calls
        if each.answered and each.stand_in != "marker" and (each.tool, canonical(each.arguments)) == wanted
    ]
    if not same:
        return marker(call)
    found = next((each for each in same if each.number >= call.number), same[-1])
    failed = found.outcome == "failed"
    return e.EffectFinished(call=call.number, result=found.result, failed=failed, stand_in="recorded")
