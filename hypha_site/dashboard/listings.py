"""The lists of runs and of sessions. Their filters live in the address."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from access.principals import Principal, Right
from access.wire import Name
from domainpacks import catalog
from domainpacks.builtins import EXTRACTION
from domainpacks.models import PackVersion
from hypha_core import jsontext
from hypha_site.dashboard.pages import Form, Window, newest, page, read, show
from memory.shapes import Moment
from runs import entitlement, presenting
from runs.harness.lifecycle import Phase, Status
from runs.models import Event, Run

# People's words have no index, which would be one more copy to erase. A search reads this many runs at a time.
SEARCHED = 500


class Filters(Form):
    q: Name | None = None
    pack: Name | None = None
    user_id: Name | None = None
    before: UUID | None = None


class RunFilters(Filters):
    status: Status | None = None
    state: Phase | None = None
    until: Moment | None = None


@page(Right.READ_RUNS)
def runs(request: HttpRequest, principal: Principal) -> HttpResponse:
    filters, visible = read(RunFilters, request.GET), entitlement.runs(principal)
    sought = _as_id(filters.q)
    if sought and visible.filter(id=sought).exists():
        return redirect("run", sought)
    rows = _filtered(principal, visible, filters)
    if sought:
        window = newest(_with_texts(rows.filter(session=sought)), filters.before)
    else:
        window = _search(rows, filters.q, filters.before) if filters.q else newest(_with_texts(rows), filters.before)
    for row in window.rows:
        row.input = _input(row.opening, row.pack)
    choices = {"packs": _pack_names(principal), "statuses": list(Status), "searched": SEARCHED}
    return show(request, "runs", filters=filters, **window._asdict(), **choices)


@page(Right.OPERATE)
def sessions(request: HttpRequest, principal: Principal) -> HttpResponse:
    filters, rows = read(Filters, request.GET), entitlement.sessions(principal)
    if filters.q:
        rows = rows.filter(Q(user_id=filters.q.strip()) | Q(id=_as_id(filters.q)))
    last = Run.objects.filter(session=OuterRef("id"), number=OuterRef("run_count"))
    opening = Event.objects.filter(run__session=OuterRef("id"), run__number=1, seq=1)
    rows = rows.annotate(status=Subquery(last.values("status")), opening=Subquery(opening.values("body")))
    if filters.pack != EXTRACTION:
        # Extractions shadow conversations, and their ids do not begin with a time, so most would sort first.
        rows = rows.exclude(pack=EXTRACTION).filter(id__lt=_first_id_at(timezone.now() + timedelta(days=1)))
    window = newest(rows.filter(pack=filters.pack) if filters.pack else rows, filters.before)
    for row in window.rows:
        row.input = _input(row.opening, row.pack) if row.run_count else ""
    return show(request, "sessions", filters=filters, packs=_pack_names(principal), **window._asdict())


def _filtered(principal: Principal, rows: QuerySet[Run], filters: RunFilters) -> QuerySet[Run]:
    wanted: dict[str, object] = {"status": filters.status, "phase": filters.state}
    wanted["session__user_id"] = filters.user_id and filters.user_id.strip()
    wanted["id__lt"] = filters.until and _first_id_at(filters.until)
    if filters.pack:
        published = PackVersion.objects.filter(tenant=principal.tenant, pack=filters.pack)
        rows = rows.filter(pack_version__in=list(published.values_list("id", flat=True)))
    return rows.filter(**{name: value for name, value in wanted.items() if value})


def _with_texts(rows: QuerySet[Run]) -> QuerySet[Any]:
    opening = Event.objects.filter(run=OuterRef("id"), seq=1).values("body")
    return presenting.with_details(rows.annotate(opening=Subquery(opening), user_id=F("session__user_id")))


def _search(rows: QuerySet[Run], words: str, before: UUID | None) -> Window:
    rows = rows.filter(id__lt=before) if before else rows
    edge = list(rows.order_by("-id").values_list("id", flat=True)[SEARCHED - 1 : SEARCHED + 1])
    last = edge[0] if len(edge) > 1 else None
    stored = jsontext.dumps(words.strip())[1:-1]
    matching = Q(opening__icontains=stored) | Q(ending__icontains=stored)
    if re.fullmatch(r"[0-9a-f]{8}", stored):
        matching |= Q(id__endswith=stored)
    found = newest(_with_texts(rows.filter(id__gte=last) if last else rows).filter(matching), None)
    return Window(found.rows, found.older or last)


def _first_id_at(moment: datetime) -> UUID:
    return UUID(int=min(max(int(moment.timestamp() * 1000), 0), 2**48 - 1) << 80)


def _as_id(text: str | None) -> UUID | None:
    try:
        return UUID((text or "").strip())
    except ValueError:
        return None


def _input(opening: str | None, pack: str) -> jsontext.Json:
    given: jsontext.Json = jsontext.loads(opening)["input"] if opening else "[erased]"
    with suppress(LookupError, TypeError):
        return f"Facts in: {given['messages'][0]['text']}" if pack == EXTRACTION else given
    return given


def _pack_names(principal: Principal) -> list[str]:
    return list(catalog.packs(principal).values_list("pack", flat=True)) if principal.may(Right.OPERATE) else []
