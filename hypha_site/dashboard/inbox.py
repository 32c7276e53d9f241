"""Approvals: those that wait, with what a person needs to decide them, and those that were decided."""

from typing import Literal
from uuid import UUID

from django.db.models import F, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from pydantic import Field

from access.principals import Principal, Right
from access.problems import invalid
from access.wire import Name
from hypha_core import jsontext
from hypha_site.dashboard.pages import Form, action, done, newest, page, read, show, typed_json
from runs import approvals, entitlement, presenting
from runs.harness.events import ApprovalKind
from runs.models import Event

CARDS = 20


class Filters(Form):
    status: Literal["open", "closed"] = "open"
    kind: ApprovalKind | None = None
    before: UUID | None = None


class Decision(Form):
    decision: Name
    reason: str = Field("", max_length=4000)
    arguments: str | None = None
    result: str | None = None


@page(Right.OPERATE)
def inbox(request: HttpRequest, principal: Principal) -> HttpResponse:
    filters = read(Filters, request.GET)
    rows = entitlement.approvals(principal).filter(decision__isnull=filters.status == "open")
    of_run = Event.objects.filter(run=OuterRef("run"))
    last_reply = of_run.filter(type="model.replied", seq__lt=OuterRef("seq")).order_by("-seq")
    rows = presenting.with_requests(rows.filter(kind=filters.kind) if filters.kind else rows).annotate(
        user_id=F("run__session__user_id"),
        pack=F("run__session__pack"),
        opening=Subquery(of_run.filter(seq=1).values("body")),
        reply=Subquery(last_reply.values("body")[:1]),
    )
    found, older = newest(rows, filters.before, CARDS)
    cards = [(presenting.approval_view(principal, row), _context(vars(row))) for row in found]
    return show(request, "approvals", cards=cards, older=older, filters=filters, kinds=list(ApprovalKind))


def _context(row: dict[str, str]) -> dict[str, object]:
    opening, reply = (jsontext.loads(row[name] or "{}") for name in ("opening", "reply"))
    return {"user_id": row["user_id"], "pack": row["pack"], "input": opening.get("input"), "said": reply.get("text")}


@action(Right.OPERATE)
def decide(request: HttpRequest, principal: Principal, approval_id: UUID) -> HttpResponse:
    form, asked = read(Decision, request.POST), presenting.show_approval(principal, approval_id)
    arguments = typed_json("arguments", form.arguments) if form.decision == "approve" else None
    if form.decision == "approve" and asked.kind is ApprovalKind.EFFECT and not isinstance(arguments, dict):
        raise invalid("arguments: they are a JSON object.")
    edited = None if jsontext.canonical(arguments) == jsontext.canonical(asked.arguments) else arguments
    result = _result(form.result) if form.decision == "happened" else None
    approvals.decide(principal, approval_id, form.decision, reason=form.reason, arguments=edited, result=result)
    return done(request, f"Recorded: {form.decision.replace('_', ' ')}.")


def _result(typed: str | None) -> jsontext.Json:
    """A tool's result is JSON or text, and what opens like JSON is meant as that."""
    return typed_json("result", typed) if typed and typed.lstrip()[0] in "{[" else typed
