"""From an answer to its memories, their source and their reviewer; and from a memory to the runs that used it."""

from typing import NamedTuple
from uuid import UUID

import msgspec
from django.db.models import QuerySet

from access.principals import Principal
from access.wire import Wire
from domainpacks.builtins import EXTRACTION
from memory import entitlement as memory_entitlement
from memory import records, snapshots
from memory.models import Snapshot
from memory.records import Record
from memory.snapshots import Retrieval
from runs import entitlement, transcripts
from runs.harness import events as e
from runs.models import Event, MemoryLink, Run
from runs.transcripts import Said


class Passage(Wire):
    run_id: UUID
    seq: int
    text: str
    quote: str | None


class Use(NamedTuple):
    """One retrieval of a run. Its results that are not `shown` did not fit the budget."""

    retrieval: Retrieval
    shown: list[UUID]


def uses_in(principal: Principal, run: Run) -> list[Use]:
    """The caller has checked entitlement to the run."""
    shown: dict[UUID, list[UUID]] = {}
    for body in run.events.filter(type="context.built").exclude(body=None).values_list("body", flat=True):
        if recall := msgspec.json.decode(body or "", type=e.ContextBuilt).recall:
            shown[recall.retrieval] = []
    for link in run.memory_links.exclude(retrieval_id=None).order_by("id"):
        shown.setdefault(link.retrieval_id or link.memory_id, []).append(link.memory_id)
    kept = set(Snapshot.objects.filter(id__in=shown).values_list("id", flat=True))
    return [Use(snapshots.read(principal, each), ids) for each, ids in shown.items() if each in kept]


def written_by(principal: Principal, run: Run) -> list[Record]:
    ids = run.memory_links.filter(retrieval_id=None).values_list("memory_id", flat=True)
    found = sorted(records.load(list(ids)), key=lambda record: record.id)
    return [record for record in found if memory_entitlement.may_read(principal, record.scope)]


def runs_that_used(principal: Principal, memory_id: UUID) -> QuerySet[Run]:
    used = MemoryLink.objects.filter(memory_id=memory_id).exclude(retrieval_id=None)
    return entitlement.runs(principal).filter(id__in=used.values("run")).exclude(pack_version__pack=EXTRACTION)


def passage_of(principal: Principal, record: Record) -> Passage | None:
    """The message that a memory was drawn from, if it has one that the principal may read."""
    origin = record.provenance
    if origin is None or origin.run_id is None or origin.event_seq is None:
        return None
    row = Event.objects.filter(run__in=entitlement.runs(principal), run=origin.run_id, seq=origin.event_seq).first()
    spoken = row and transcripts.spoken_in(event := e.decode(row.type, row.version, row.phase, row.body))
    if not spoken or (spoken[0] == "tool" and not entitlement.sees_internals(principal)):
        return None
    said = _within_transcript(event, record)
    return Passage(run_id=origin.run_id, seq=origin.event_seq, text=said or spoken[1], quote=origin.quote)


def _within_transcript(event: e.Event, record: Record) -> str | None:
    """A transcript from elsewhere is stored only as the input of its extraction."""
    if not (isinstance(event, e.RunSubmitted) and isinstance(event.input, dict) and "passage" in event.input):
        return None
    try:
        transcript = msgspec.convert(event.input.get("messages"), list[Said])
    except msgspec.ValidationError:
        return None
    return next((said.text for said in transcript if said.position == record.source.position), None)
