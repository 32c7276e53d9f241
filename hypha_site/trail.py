"""Tells the review queue where a memory came from and which runs used it."""

from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet
from django.urls import reverse

from access.principals import Principal
from memory.models import Snapshot
from memory.records import Record
from memory.trail import Origin, Trail, Use, provide
from runs import lineage
from runs.models import MemoryLink


class RunsTrail(Trail):
    def origin(self, principal: Principal, record: Record) -> Origin | None:
        passage = lineage.passage_of(principal, record)
        return Origin(passage.text, reverse("run", args=[passage.run_id])) if passage else None

    def uses(self, principal: Principal, memory_id: UUID, *, before: UUID | None, limit: int) -> list[Use]:
        runs = lineage.runs_that_used(principal, memory_id).order_by("-id")
        earlier = runs.filter(id__lt=before) if before else runs
        rows = earlier.values_list("id", "session__pack", "status", "created_at")[:limit]
        return [Use(run_id, reverse("run", args=[run_id]), pack, status, at) for run_id, pack, status, at in rows]

    def uncited(self, snapshots: QuerySet[Snapshot]) -> QuerySet[Snapshot]:
        return snapshots.exclude(Exists(MemoryLink.objects.filter(retrieval_id=OuterRef("id"))))


provide(RunsTrail())
