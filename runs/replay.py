"""Evidence from events alone: replay, the hash chain, and the exact prompt of a model call."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple
from uuid import UUID

import msgspec

from access.problems import conflict, not_found
from domainpacks import versions
from domainpacks.compiled import Pack
from hypha_core import chain
from hypha_core.jsontext import Json
from runs import history, recalling
from runs.harness import events as e
from runs.harness.decide import decide
from runs.harness.lifecycle import Phase
from runs.harness.messages import Prompt
from runs.harness.state import State
from runs.history import Recorded
from runs.journal import envelope
from runs.models import Event, Run


class Difference(NamedTuple):
    seq: int
    recorded: Json
    replayed: Json


def whole(run: Run) -> list[Recorded]:
    events = history.recorded(run.id)
    if any(isinstance(each.event, e.Erased) for each in events):
        raise conflict("RUN_ERASED", "This run's events have been erased.")
    return events


def differences(run: Run) -> list[Difference]:
    return compare(versions.load(run.pack_version_id), run.id, whole(run))


def compare(pack: Pack, run_id: UUID, events: list[Recorded]) -> list[Difference]:
    """Decide again on each recorded input. Later inputs answered other questions, so it stops where they differ."""
    state = State(run_id=run_id)
    for turn in turns(events):
        happenings = decide(pack, state, turn[0].event, turn[0].at)
        recorded = [_shown(each.event, each.phase) for each in turn]
        replayed = [_shown(event, after.phase) for event, after in happenings]
        if recorded != replayed:
            pairs = enumerate(zip_longest(recorded, replayed), state.seq + 1)
            return [Difference(seq, before, now) for seq, (before, now) in pairs if before != now]
        state = happenings[-1].state
    return []


def turns(events: list[Recorded]) -> Iterator[list[Recorded]]:
    """Each input, with the decisions that followed from it."""
    starts = [position for position, each in enumerate(events) if e.KINDS[type(each.event)].is_input]
    for start, end in zip(starts, [*starts[1:], len(events)], strict=True):
        yield events[start:end]


def chain_break(run: Run) -> int | None:
    """The seq of the first event that was altered or removed."""
    return dict(breaks([run])).get(run.id)


def breaks(runs: Sequence[Run]) -> Iterator[tuple[UUID, int]]:
    """Events that were appended after a run was read are left for the next time."""
    fields = ("seq", "type", "version", "phase", "at", "actor", "previous", "digest", "hash", "salt", "body")
    last = {run.id: run.seq for run in runs}
    rows = Event.objects.filter(run__in=last).order_by("run_id", "seq").values_list("run_id", *fields).iterator()
    links = ((row[0], chain.Link(envelope(*row[:7]), *row[7:])) for row in rows if row[1] <= last[row[0]])
    return chain.breaks({run.id: bytes(run.head) for run in runs}, links)


def state_at(run: Run, seq: int) -> State:
    """With the session's earlier turns."""
    return history.folded(_start(run), whole(run)[:seq])


def prompt_of(run: Run, step: int) -> Prompt:
    """What the model was last sent for this call: a retry or a cut may have changed it."""
    asking = None
    for state in history.states(_start(run), whole(run)):
        asking = (
            state if state.phase is Phase.REASONING and state.steps + 1 == step and not state.cancelling else asking
        )
    if asking is None:
        raise not_found("model call")
    return recalling.prompt(run.tenant, versions.load(run.pack_version_id), asking)


def _start(run: Run) -> State:
    return State(
        run_id=run.id, conversation=history.before(versions.load(run.pack_version_id), run.session_id, run.number)
    )


def _shown(event: e.Event, phase: str) -> Json:
    payload = msgspec.json.decode(msgspec.json.encode(event))
    return {"type": e.KINDS[type(event)].type, "state": str(phase), "payload": payload}
