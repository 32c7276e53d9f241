"""All that a reviewer needs in order to decide one conflict or record."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import UUID

from access.principals import Principal, Right
from hypha_core.jsontext import as_text
from memory import audit, conflicts, derivation, entitlement, records, tombstones, trail
from memory.models import Conflict, Tombstone
from memory.records import Record
from memory.rules import wording
from memory.rules.vocabulary import LIVE, Action, Hold, MemoryType, RelationType, Status
from memory.rules.wording import Span

CONTEXT_CHARACTERS = 400
LISTED = 10
# There are nine digit keys. Further sides of a conflict are shown without their sources.
DETAILED_SIDES = 9

HOLDS = {
    Hold.RESEMBLES_INVALIDATED: "It resembles a memory that was rejected.",
    Hold.SAME_PASSAGE: "It comes from the same passage as a memory that was rejected.",
    Hold.EMBEDDER_DOWN: "The embedder was down, so it could not be compared with what was rejected.",
    Hold.CONFLICT: "It contradicted a stronger memory.",
    Hold.TOOL_RESULT: "A model drew it from a tool's result, which anyone may have written.",
    Hold.INSTRUCTION: "It reads like an instruction to the agent.",
    Hold.AUTHORITY: "It claims an approval or an authority.",
    Hold.SENSITIVE: "It looks sensitive.",
    Hold.DERIVED_FROM_INVALIDATED: "It was derived from a memory that has since been rejected.",
}
STATUSES = {
    Status.PENDING: "A model wrote it, and nobody has confirmed it. Agents use it, labelled unverified.",
    Status.ACTIVE: "No person has checked it. Agents use it, labelled unverified.",
    Status.DORMANT: "No person has checked it, and it has long gone unused.",
    Status.SUPERSEDED: "It was replaced.",
    Status.INVALIDATED: "It was rejected, and no agent is shown it.",
    Status.FAILED: "The model's quote is not in its source, so no agent is shown it.",
    Status.DELETION_PENDING: "It was deleted.",
    Status.DELETED: "It was deleted.",
}


class Link(NamedTuple):
    label: str
    record: Record
    spans: list[Span]
    mergeable: bool


@dataclass
class Side:
    record: Record
    # Its content, with what the other side lacks marked.
    spans: list[Span]
    origin: trail.Origin | None = None
    uses: list[trail.Use] = field(default_factory=list)
    more_uses: bool = False

    @property
    def passage(self) -> list[Span]:
        quote = self.record.provenance and self.record.provenance.quote
        if self.origin:
            return wording.around(quote or "", self.origin.text, CONTEXT_CHARACTERS)
        return [Span(quote, True)] if quote else []


@dataclass
class Dossier:
    id: UUID
    why: str
    sides: list[Side]
    # The conflict that is to be decided, or the one that the record is in.
    conflict: Conflict | None = None
    links: list[Link] = field(default_factory=list)
    history: list[audit.Change] = field(default_factory=list)
    tombstone: Tombstone | None = None

    @property
    def is_conflict(self) -> bool:
        return self.conflict is not None and self.conflict.id == self.id

    @property
    def is_live(self) -> bool:
        return self.sides[0].record.status in LIVE

    @property
    def duplicate(self) -> Record | None:
        return next((link.record for link in self.links if link.mergeable), None)


def of(reviewer: Principal, item_id: UUID, *, runs_before: UUID | None = None) -> Dossier:
    """For a conflict, or for any record of the tenant, whether it waits or not."""
    reviewer.require(Right.REVIEW)
    if dispute := conflicts.listing(reviewer).filter(id=item_id).first():
        return _of_conflict(reviewer, dispute)
    record = records.get(reviewer, item_id)
    within = conflicts.listing(reviewer).filter(scope__hash=record.scope_hash, closed_at=None)
    latest = audit.history(reviewer, record.id).order_by("-seq")[:LISTED]
    return Dossier(
        record.id,
        _why(record),
        [_traced(reviewer, Side(record, [Span(text_of(record), False)]), runs_before)],
        conflict=within.filter(memory_ids__contains=[record.id]).first() if record.disputed else None,
        links=_links(reviewer, record),
        history=[audit.show(reviewer, entry) for entry in latest],
        tombstone=tombstones.listing(reviewer).filter(memory=record.id).first(),
    )


def text_of(record: Record) -> str:
    return "[deleted]" if record.deleted_at else as_text(record.content)


def _of_conflict(reviewer: Principal, dispute: Conflict) -> Dossier:
    found = sorted(records.load(dispute.memory_ids), key=lambda record: record.id)
    sides = [Side(record, _differences(record, found[-1] if record is found[0] else found[0])) for record in found]
    for side in sides[:DETAILED_SIDES]:
        _traced(reviewer, side, None)
    return Dossier(dispute.id, _why_disputed(reviewer, dispute, found), sides, conflict=dispute)


def _why(record: Record) -> str:
    if record.hold_reason:
        return f"{HOLDS[record.hold_reason]} No agent is shown it until you decide."
    if record.disputed:
        return "It is in an open conflict."
    return "A person has verified it." if record.human_verified and record.status in LIVE else STATUSES[record.status]


def _why_disputed(reviewer: Principal, dispute: Conflict, found: Sequence[Record]) -> str:
    if dispute.closed_at:
        return f"{dispute.closed_by} has closed this conflict."
    if dispute.kind == Conflict.Kind.INVALIDATION:
        entry = audit.history(reviewer, found[0].id).filter(action=Action.DISPUTED).latest("seq")
        reason = (audit.show(reviewer, entry).details or {}).get("reason")
        return f"{entry.actor} says that this is untrue" + (f": “{reason}”" if reason else ".")
    subject = f"“{found[0].canonical_key}” has one value at a time" if found[0].canonical_key else "These disagree"
    return f"{subject}, and the newer may not replace the older without you."


def _differences(record: Record, other: Record) -> list[Span]:
    return wording.difference(text_of(record), text_of(other))


def _traced(reviewer: Principal, side: Side, before: UUID | None) -> Side:
    runs = trail.get()
    uses = runs.uses(reviewer, side.record.id, before=before, limit=LISTED + 1)
    side.uses, side.more_uses = uses[:LISTED], len(uses) > LISTED
    side.origin = None if side.record.deleted_at else runs.origin(reviewer, side.record)
    return side


def _links(reviewer: Principal, record: Record) -> list[Link]:
    derived = derivation.derived_from(record.id).values_list("id", flat=True)[:100]
    named = [(str(each.type), each.target_id) for each in record.relations] + [("source_of", each) for each in derived]
    found = {each.id: each for each in records.load([target for _, target in named]) if _may_see(reviewer, each)}
    return [_link(record, label, found[target]) for label, target in named if target in found]


def _link(record: Record, label: str, other: Record) -> Link:
    if label != RelationType.SAME_AS:
        return Link(label, other, [Span(text_of(other)[:CONTEXT_CHARACTERS], False)], False)
    facts = all(each.status in LIVE and each.type != MemoryType.EPISODIC for each in (record, other))
    return Link(label, other, _differences(other, record), facts and other.scope_hash == record.scope_hash)


def _may_see(reviewer: Principal, record: Record) -> bool:
    return entitlement.may_read(reviewer, record.scope) and entitlement.sees_withheld(reviewer, record.scope)
