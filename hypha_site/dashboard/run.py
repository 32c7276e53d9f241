"""One run: what happened, when, under which rule, and what an operator can do about it."""

from typing import Any
from uuid import UUID

from django.http import HttpRequest, HttpResponse

from access.principals import Principal, Right
from access.wire import Name
from domainpacks import versions
from hypha_core.jsontext import dumps
from hypha_site.dashboard.pages import Form, action, done, page, read, show, typed_json
from hypha_site.dashboard.run_tabs import TABS, Looking, Subject
from hypha_site.dashboard.story import Story
from runs import entitlement, presenting, replay, steering
from runs.harness.lifecycle import Status


class Signal(Form):
    name: Name
    data: str | None = None


class Transition(Form):
    source: Name
    to: Name


@page(Right.READ_RUNS)
def one_run(request: HttpRequest, principal: Principal, run_id: UUID) -> HttpResponse:
    run = entitlement.one(presenting.with_details(entitlement.runs(principal)).select_related("session"), run_id)
    story = Story(run.id, run.seq, versions.load(run.pack_version_id))
    subject = Subject(principal, run, story, read(Looking, request.GET))
    (view,) = presenting.run_views(principal, [run])
    right, tab = TABS[subject.looking.tab]
    principal.require(right)
    shown = {"run": view, "row": run, "story": story, "looking": subject.looking, "at": subject.at}
    shown["tabs"] = [name for name, (needed, _) in TABS.items() if principal.may(needed)]
    return show(request, f"run/{subject.looking.tab}", **shown, **_steering(subject), **tab(subject))


def _steering(subject: Subject) -> dict[str, Any]:
    """What a resting workflow can be told."""
    here = subject.story.pack.state(subject.run.workflow_state)
    if not (here and subject.run.status == Status.WAITING and subject.principal.may(Right.OPERATE)):
        return {}
    edges = [edge for edge in here.next if edge.by == "operator" or not here.person]
    awaited = subject.story.awaited_signal
    return {"signal": here.signal if awaited else None, "edges": list({edge.to: edge for edge in edges}.values())}


@page(Right.READ_RUNS)
def chain(request: HttpRequest, principal: Principal, run_id: UUID) -> HttpResponse:
    run = entitlement.one(entitlement.runs(principal), run_id)
    return show(request, "run/chain", broken_at=replay.chain_break(run), head=bytes(run.head).hex())


@page(Right.OPERATE)
def whole_prompt(request: HttpRequest, principal: Principal, run_id: UUID, step: int) -> HttpResponse:
    prompt = replay.prompt_of(entitlement.one(entitlement.runs(principal), run_id), step)
    return HttpResponse(dumps(prompt), "application/json")


@action(Right.OPERATE)
def replay_run(request: HttpRequest, principal: Principal, run_id: UUID) -> HttpResponse:
    run = entitlement.one(entitlement.runs(principal), run_id)
    return show(request, "run/replayed", run=run, differences=replay.differences(run))


@action(Right.START_RUNS)
def cancel(request: HttpRequest, principal: Principal, run_id: UUID) -> HttpResponse:
    steering.cancel(principal, run_id)
    return done(request, "The run was told to stop.")


@action(Right.START_RUNS)
def signal(request: HttpRequest, principal: Principal, run_id: UUID) -> HttpResponse:
    form = read(Signal, request.POST)
    steering.signal(principal, run_id, form.name, typed_json("data", form.data))
    return done(request, f"Sent {form.name}.")


@action(Right.OPERATE)
def transition(request: HttpRequest, principal: Principal, run_id: UUID) -> HttpResponse:
    form = read(Transition, request.POST)
    steering.transition(principal, run_id, form.source, form.to)
    return done(request, f"Moved to {form.to}.")
