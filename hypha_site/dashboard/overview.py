"""What needs a person now, how things have gone, and whether everything is up."""

from typing import Any, Literal, NamedTuple

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import timezone

from access.principals import Principal, Right
from hypha_site.dashboard import charts, controls, health
from hypha_site.dashboard.pages import Form, page, read, show
from memory import conflicts, indexing
from memory.lifecycle import upkeep
from memory.models import Lane
from runs import entitlement, pins
from runs.harness.lifecycle import UNFINISHED, Phase, Status
from runs.models import Circuit

SPANS = {"hour": 60, "day": 3600, "month": 86400}
MOST_COUNTED = 1000


class Looking(Form):
    span: Literal["hour", "day", "month"] = "hour"
    by: Literal["pack", "model"] = "pack"


class Need(NamedTuple):
    label: str
    amount: str
    address: str


@page(Right.OPERATE)
def overview(request: HttpRequest, principal: Principal) -> HttpResponse:
    looking, runs = read(Looking, request.GET), entitlement.runs(principal)
    return show(
        request,
        "overview",
        looking=looking,
        spans=SPANS,
        needs=_needs(principal),
        unfinished={status: _count(runs.filter(status=status)) for status in UNFINISHED},
        queues=health.queues(),
        index=indexing.state(principal),
        # Models and connections serve every tenant, and so do their circuits.
        circuits=Circuit.objects.order_by("name"),
        now=timezone.now(),
        **charts.figures(principal.tenant, SPANS[looking.span], looking.by),
    )


def _needs(principal: Principal) -> list[Need]:
    quarantined = entitlement.runs(principal).filter(status=Status.WAITING, phase=Phase.QUARANTINED)
    needs = [
        Need("Approvals", _count(entitlement.approvals(principal).filter(decision=None)), reverse("approvals")),
        Need("Quarantined runs", _count(quarantined), reverse("runs") + "?status=waiting&state=Quarantined"),
        Need(
            "Dead letters", _count(indexing.dead_letters(principal), upkeep.dead_letters(principal)), reverse("index")
        ),
        Need("Unsent webhooks", _count(controls.undelivered(principal)), reverse("deployment")),
        Need("Drifted tools", _count(pins.visible_to(principal, drifted=True)), reverse("tools")),
    ]
    if principal.may(Right.REVIEW):
        open_conflicts = conflicts.listing(principal).filter(closed_at=None)
        lane = f"{reverse('admin:memory_queueitem_changelist')}?lane={Lane.CONFLICTS.value}"
        needs.insert(2, Need("Memory conflicts", _count(open_conflicts), lane))
    return needs


def _count(*kinds: QuerySet[Any]) -> str:
    count = sum(rows.values("pk")[:MOST_COUNTED].count() for rows in kinds)
    return f"{count:,}" if count < MOST_COUNTED else f"{MOST_COUNTED - 1}+"
