"""One run: what happened, when, under which rule, and what an operator can do about it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal
from uuid import UUID

import msgspec
from django.http import HttpRequest, HttpResponse
from pydantic import PositiveInt

from access.principals import Principal, Right
from access.wire import Name
from domainpacks import versions
from hypha_core.jsontext import dumps
from hypha_site.dashboard import graphs
from hypha_site.dashboard.pages import Form, action, done, page, read, show, typed_json
from hypha_site.dashboard.story import Line, Story
from runs import entitlement, presenting, replay, steering
from runs.harness.lifecycle import Status
from runs.models import Run

LINES = 200
EFFECTS = 50
MESSAGES = 40


class Looking(Form):
    tab: Literal["timeline", "effects", "graphs"] = "timeline"
    # The seq that the scrubber stands at. Without one it keeps to the newest.
    at: PositiveInt | None = None
    detail: Literal["event", "state", "prompt"] = "event"
    first: PositiveInt = 1


class Signal(Form):
    name: Name
    data: str | None = None


class Transition(Form):
    source: Name
    to: Name


@dataclass
class Subject:
    principal: Principal
    run: Run
    story: Story
    looking: Looking

    @property
    def at(self) -> int:
        return min(self.looking.at or self.run.seq, len(self.story.lines))


@page(Right.READ_RUNS)
def one_run(request: HttpRequest, principal: Principal, run_id: UUID) -> HttpResponse:
    run = entitlement.one(presenting.with_details(entitlement.runs(principal)).select_related("session"), run_id)
    story = Story(run.id, run.seq, versions.load(run.pack_version_id))
    subject = Subject(principal, run, story, read(Looking, request.GET))
    (view,) = presenting.run_views(principal, [run])
    shown = {"run": view, "row": run, "story": story, "looking": subject.looking, "at": subject.at, "tabs": list(TABS)}
    shown["input"] = (story.lines[0].event.payload or {}).get("input", "[erased]")
    return show(
        request, f"run/{subject.looking.tab}", **shown, **_steering(subject), **TABS[subject.looking.tab](subject)
    )


def _steering(subject: Subject) -> dict[str, Any]:
    """What a resting workflow can be told."""
    here = subject.story.pack.state(subject.run.workflow_state)
    if not (here and subject.run.status == Status.WAITING and subject.principal.may(Right.OPERATE)):
        return {}
    edges = [edge for edge in here.next if edge.by == "operator" or not here.person]
    return {"signal": here.signal, "edges": list({edge.to: edge for edge in edges}.values())}


def _timeline(subject: Subject) -> dict[str, Any]:
    lines, start = subject.story.lines, (subject.at - 1) // LINES * LINES
    shown = lines[start : start + LINES]
    return {
        "bars": _waterfall(shown),
        "earlier": start,
        "later": start + LINES + 1 if start + LINES < len(lines) else None,
        "chosen": lines[subject.at - 1],
        **({} if subject.story.erased else _detail(subject)),
    }


def _waterfall(lines: list[Line]) -> list[tuple[Line, str, str]]:
    """Each line with its bar's left edge and width. A wait for a person is drawn short, or it would hide the rest."""
    working = sum(line.seconds or 0 for line in lines if line.family in ("model", "effect"))
    longest_gap, offset, last, offsets = max(working / 2, 0.05), 0.0, lines[0].event.at, {}
    for line in lines:
        offset += min(max((line.event.at - last).total_seconds(), 0), float("inf") if _ends_work(line) else longest_gap)
        offsets[last := line.event.at] = offset
    scale, bars = 99 / (offset or 1), []
    for line in lines:
        left = offsets[line.event.at]
        width = offsets.get(line.until, offset) - left if line.until else 0
        bars.append((line, f"{left * scale:.2f}%", f"{max(width * scale, 0.8):.2f}%"))
    return bars


def _ends_work(line: Line) -> bool:
    return line.event.type in ("model.replied", "model.failed", "effect.finished", "effect.failed")


def _detail(subject: Subject) -> dict[str, Any]:
    if subject.looking.detail != "event":
        # Both hold the session's earlier turns, which a reviewer of this one run may not read.
        subject.principal.require(Right.OPERATE)
    if subject.looking.detail == "state":
        state = replay.state_at(subject.run, subject.at)
        fields = msgspec.to_builtins(msgspec.structs.replace(state, conversation=type(state.conversation)()))
        fields["calls"] = [
            {"number": c.number, "tool": c.call.tool, "stage": c.stage.name.lower()} for c in state.calls
        ]
        return {"state": state, "fields": fields}
    asked = (line.event for line in reversed(subject.story.lines[: subject.at]) if line.event.type == "model.requested")
    if subject.looking.detail == "prompt" and (event := next(asked, None)) and event.payload:
        prompt = replay.prompt_of(subject.run, step := event.payload["step"])
        left_out = max(len(prompt.messages) - MESSAGES, 0)
        return {"prompt": prompt, "step": step, "turns": prompt.messages[left_out:], "left_out": left_out}
    return {}


def _effects(subject: Subject) -> dict[str, Any]:
    first, effects = subject.looking.first, list(subject.story.effects.values())
    return {
        "effects": effects[first - 1 : first - 1 + EFFECTS],
        "earlier": max(first - EFFECTS, 1) if first > 1 else None,
        "later": first + EFFECTS if first + EFFECTS <= len(effects) else None,
    }


def _graphs(subject: Subject) -> dict[str, Any]:
    events, spec = [line.event for line in subject.story.lines[: subject.at]], subject.story.pack.spec.workflow
    path = [event.payload["to"] for event in events if event.type == "workflow.moved" and event.payload]
    return {
        "harness": graphs.harness([event.state for event in events]),
        "workflow": spec and graphs.workflow(spec, path),
        "chosen": subject.story.lines[subject.at - 1],
    }


TABS: dict[str, Callable[[Subject], dict[str, Any]]] = {"timeline": _timeline, "effects": _effects, "graphs": _graphs}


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
