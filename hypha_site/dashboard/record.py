"""One memory: where it came from, when it held, what became of it, and who has used it."""

import re
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.http import HttpRequest, HttpResponse
from django.utils import timezone

from access.principals import Principal, Right
from hypha_site.dashboard.explorer import WITH_HISTORY, readable_among
from hypha_site.dashboard.pages import Earlier, newest, page, read, show
from memory import audit, records
from memory.models import ManagedMemory
from memory.records import Record
from memory.rules.vocabulary import RelationType, Status
from runs import lineage, presenting

MOST_VERSIONS = 20
RUNS = 10
CHANGES = 100


class Version(NamedTuple):
    memory: Record
    start: datetime
    left: str
    width: str


@page(Right.READ_MEMORY)
def one_record(request: HttpRequest, principal: Principal, memory_id: UUID) -> HttpResponse:
    memory = records.get(principal, memory_id, WITH_HISTORY)
    passage = lineage.passage_of(principal, memory)
    related = readable_among(principal, [relation.target_id for relation in memory.relations])
    users = presenting.with_details(lineage.runs_that_used(principal, memory_id))
    return show(
        request,
        "memory/record",
        memory=memory,
        passage=passage,
        around=passage and _around(passage.text, passage.quote),
        versions=_on_a_line(_versions(principal, memory)),
        relations=[(relation, related.get(relation.target_id)) for relation in memory.relations],
        trail=[
            audit.show(principal, entry) for entry in audit.history(principal, memory_id).order_by("-seq")[:CHANGES]
        ],
        **newest(users, read(Earlier, request.GET).before, RUNS)._asdict(),
    )


def _around(text: str, quote: str | None) -> tuple[str, str, str]:
    found = re.search(r"\s+".join(map(re.escape, quote.split())), text, re.IGNORECASE) if quote else None
    return (text[: found.start()], found[0], text[found.end() :]) if found else (text, "", "")


def _versions(principal: Principal, memory: Record) -> list[Record]:
    """Those that it replaced and those that replaced it, however far removed."""
    found, newly = {memory.id: memory}, [memory]
    while newly and len(found) < MOST_VERSIONS:
        ids = {each for record in newly for each in _neighbours(record)} - found.keys()
        newly = list(readable_among(principal, sorted(ids)[:MOST_VERSIONS]).values())
        found |= {record.id: record for record in newly}
    return sorted(found.values(), key=lambda record: record.id)


def _neighbours(record: Record) -> list[UUID]:
    earlier = [relation.target_id for relation in record.relations if relation.type is RelationType.SUPERSEDES]
    if record.status is not Status.SUPERSEDED:
        return earlier
    link = [{"type": RelationType.SUPERSEDES.value, "targetId": str(record.id)}]
    later = ManagedMemory.objects.filter(scope__hash=record.scope_hash, relations__contains=link)
    return [*earlier, *later.values_list("id", flat=True)]


def _on_a_line(versions: list[Record]) -> list[Version]:
    starts = [record.valid_from or record.occurred_at or record.created_at for record in versions]
    first = min(starts)
    last = max([timezone.now(), *starts, *(record.valid_to for record in versions if record.valid_to)])
    scale, drawn = 98 / ((last - first).total_seconds() or 1), []
    for record, start in zip(versions, starts, strict=True):
        left, right = ((moment - first).total_seconds() * scale for moment in (start, record.valid_to or last))
        drawn.append(Version(record, start, f"{left:.1f}%", f"{max(right - left, 0) + 2:.1f}%"))
    return drawn
