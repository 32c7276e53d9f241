"""Turns what a caller says into a record that awaits admission. This is the slow part, so it takes no lock."""

from collections import Counter
from dataclasses import dataclass

from django.utils import timezone

from access.principals import Principal
from access.problems import forbidden, invalid
from hypha_core import jsontext
from hypha_core.redaction import map_text, mask_cards, mask_secrets
from hypha_infra.deployment import SECRETS
from memory.models import ManagedMemory
from memory.rules import cues, screening, text
from memory.rules.scopes import Address
from memory.rules.vocabulary import ECHOES, MemoryType, SourceType, Status
from memory.shapes import Proposal, Source, Statement

_COPIED = (
    *("canonical_key", "occurred_at", "valid_from", "valid_to", "expires_at"),
    *("confidence", "importance", "strength", "salience"),
)


@dataclass
class Newcomer:
    address: Address
    memory: ManagedMemory
    terms: Counter[str]
    # The caller gave `validFrom`.
    dated: bool
    proposed: bool
    # The record that it corrects.
    replaces: ManagedMemory | None = None


def prepare(principal: Principal, address: Address, said: Statement, proposal: Proposal | None) -> Newcomer:
    _check_source(principal, said.source, proposal)
    content, metadata, tags = safe([said.content, said.metadata, said.tags])
    words = text.words_of(content)
    memory = ManagedMemory(
        **{name: getattr(said, name) for name in _COPIED},
        content_json=jsontext.dumps(content),
        content_hash=text.value_hash(content),
        metadata=metadata,
        tags=list(dict.fromkeys(tags)),
        relations=[relation.model_dump(mode="json") for relation in said.relations],
        status=Status.ACTIVE.value,
        type=said.type.value,
        source_type=said.source.type.value,
        source_id=said.source.source_id,
        position=said.source.position,
        speaker=said.source.speaker,
        asks=cues.asks(words),
        mentions_time=cues.mentions_time(words),
        witnesses=_witnesses(said.source, proposal),
    )
    if said.canonical_key and said.valid_to and not said.valid_from:
        _check_not_over(said)
    if proposal:
        _screen(memory, words, proposal)
    return Newcomer(address, memory, text.terms(words), said.valid_from is not None, proposal is not None)


def restating(old: ManagedMemory, **changes: object) -> Statement:
    """The record as a statement, with these changes. Only an episode's place in its source carries over."""
    claimable = old.source_type not in (SourceType.HUMAN_REVIEW, SourceType.SYSTEM)
    source = Source(type=SourceType(old.source_type)) if claimable else Source()
    if old.type == MemoryType.EPISODIC:
        source.source_id, source.position, source.speaker = old.source_id, old.position, old.speaker
    kept = {name: getattr(old, name) for name in (*_COPIED, "content", "tags", "metadata")}
    said = Statement.model_construct(type=MemoryType(old.type), source=source, **kept).model_copy(update=changes)
    if said.valid_from and said.valid_to and said.valid_to <= said.valid_from:
        raise invalid("validTo must be after validFrom.")
    return said


def safe(value: jsontext.Json) -> jsontext.Json:
    """Storable, and without secrets or card numbers."""
    return map_text(mask_secrets(jsontext.clean(value), SECRETS), mask_cards)


def _check_source(principal: Principal, source: Source, proposal: Proposal | None) -> None:
    claimants = {SourceType.HUMAN_REVIEW: principal.is_person, SourceType.SYSTEM: principal.actor == "system"}
    if source.type in claimants and (proposal or not claimants[source.type]):
        raise forbidden(f"This write may not claim the source `{source.type}`.")


def _check_not_over(said: Statement) -> None:
    now = timezone.now()
    if said.valid_to and said.valid_to <= min(said.occurred_at or now, now):
        raise invalid("A fact with a canonicalKey that has already ended needs a validFrom.")


def _witnesses(source: Source, proposal: Proposal | None) -> list[str]:
    """Writes that name no source count as one for programs and one for models, however many there are."""
    return [] if source.type in ECHOES else [source.source_id or ("(a model)" if proposal else "(a program)")]


def _screen(memory: ManagedMemory, words: str, proposal: Proposal) -> None:
    memory.run_id, memory.event_seq, memory.quote = proposal.run_id, proposal.event_seq, safe(proposal.quote)
    if proposal.quote is not None and not screening.is_quoted(proposal.quote, proposal.passage):
        memory.status = Status.FAILED.value
        return
    shown = f"{words}\n{memory.quote or ''}"
    hold = screening.hold_for(shown, memory.source_type)
    memory.status, memory.hold, memory.sensitive = (
        Status.PENDING.value,
        hold and hold.value,
        screening.is_sensitive(shown),
    )
