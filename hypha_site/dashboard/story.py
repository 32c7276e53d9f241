"""A run's events, retold: a line and a span for each, and what became of each call."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from uuid import UUID

from domainpacks.compiled import Pack
from hypha_core.jsontext import Json, as_text
from runs import presenting
from runs.presenting import EventView

Payload = dict[str, Any]


@dataclass
class Effect:
    number: int
    tool: str
    arguments: Json
    purpose: str
    seq: int
    outcome: str = "planned"
    # The policy's verdicts, each with its rules, and people's decisions, in order.
    rulings: list[Payload] = field(default_factory=list)
    attempts: int = 0
    seconds: float | None = None
    result: Json = None
    artifact: str | None = None
    stand_in: str | None = None
    receipt: EventView | None = None


@dataclass
class Line:
    event: EventView
    gist: str
    # When what this event began was over.
    until: datetime | None = None

    @property
    def seconds(self) -> float | None:
        return (self.until - self.event.at).total_seconds() if self.until else None

    @property
    def family(self) -> str:
        noun, _, verb = self.event.type.partition(".")
        return "trouble" if verb in ("failed", "refused", "failing") else noun


def _said(payload: Payload) -> str:
    calls = ", ".join(call["tool"] for call in payload.get("calls", ()))
    return " ".join(filter(None, (payload.get("text"), calls and f"→ {calls}")))


_GISTS: dict[str, Callable[[Payload], Json]] = {
    "run.submitted": lambda p: p["input"],
    "context.built": lambda p: f"memories recalled: {len(p['recall'].get('memories', ()))}" if p.get("recall") else "",
    "model.requested": lambda p: f"step {p['step']} · {p['model']}",
    "model.replied": _said,
    "policy.checked": lambda p: p["effect"],
    "effect.started": lambda p: "",
    "effect.finished": lambda p: p.get("result", ""),
    "approval.requested": lambda p: p["reason"],
    "approval.decided": lambda p: f"{p['decision']} by {p['by'].removeprefix('person:')}",
    "output.checked": lambda p: "; ".join(p.get("faults", ())) or "accepted",
    "workflow.moved": lambda p: f"to {p['to']}",
    "run.completed": lambda p: p["output"],
}
_OUTCOMES = {"effect.started": "sent", "effect.failed": "failed", "effect.refused": "refused"}
_OPENERS = ("model.requested", "effect.started", "approval.requested", "workflow.paused")


class Story:
    def __init__(self, run_id: UUID, seq: int, pack: Pack) -> None:
        self.pack = pack
        self.lines: list[Line] = []
        self.effects: dict[int, Effect] = {}
        # What the model said and the calls that were made, in order.
        self.beats: list[Effect | str] = []
        self.workflow_path: list[str] = []
        self._open: dict[object, Line] = {}
        self._asked: dict[str, int | None] = {}
        for event in presenting.event_views(run_id, 0, seq, internals=True):
            self._hear(event)

    @property
    def opening(self) -> Payload:
        return self.lines[0].event.payload or {"input": "[erased]"}

    @property
    def recalled(self) -> int:
        recalls = (line.event.payload.get("recall") for line in self.lines[:4] if line.event.payload)
        return sum(len(recall.get("memories", ())) for recall in recalls if recall)

    @property
    def awaited_signal(self) -> str | None:
        pause = self._open.get(("workflow", None))
        return (pause.event.payload or {}).get("signal") if pause else None

    @property
    def erased(self) -> bool:
        return any(line.event.payload is None for line in self.lines)

    def _hear(self, event: EventView) -> None:
        if (payload := event.payload) is None:
            self.lines.append(Line(event, "erased"))
            return
        effect = self.effects.get(payload.get("call") or self._asked.get(payload.get("id", "")) or 0)
        gist = as_text(_GISTS.get(event.type, _first_words)(payload))[:200]
        self.lines.append(Line(event, " · ".join(filter(None, (effect.tool if effect else "", gist)))))
        began = self._pair(self.lines[-1], payload)
        self._introduce(event, payload)
        if effect:
            self._follow(effect, event, payload, began)

    def _pair(self, line: Line, payload: Payload) -> Line | None:
        """A model call, an effect, an approval and a pause each last until the next event about the same thing."""
        noun = line.event.type.partition(".")[0]
        subject = ("workflow" if noun in ("signal", "transition") else noun, payload.get("id") or payload.get("call"))
        if began := self._open.pop(subject, None):
            began.until = line.event.at
        if line.event.type in _OPENERS:
            self._open[subject] = line
        return began

    def _introduce(self, event: EventView, payload: Payload) -> None:
        if event.type == "workflow.moved":
            self.workflow_path.append(payload["to"])
        if event.type == "model.replied" and payload.get("text"):
            self.beats.append(payload["text"])
        calls = {"model.replied": payload.get("calls", []), "call.planned": [payload]}.get(event.type, [])
        for call in calls:
            number = len(self.effects) + 1
            effect = Effect(number, call["tool"], call["arguments"], call.get("purpose", "model"), event.seq)
            self.effects[number] = effect
            self.beats.append(effect)

    def _follow(self, effect: Effect, event: EventView, payload: Payload, began: Line | None) -> None:
        effect.outcome = _OUTCOMES.get(event.type, effect.outcome)
        match event.type:
            case "policy.checked":
                rules = self.pack.processes[self.workflow_path[-1] if self.workflow_path else None].rules
                matched = [rules[position] for position in payload.get("rules", ())]
                effect.rulings.append({"verdict": payload["effect"], "rules": matched})
            case "approval.requested":
                self._asked[payload["id"]] = effect.number
                effect.outcome = "unknown" if payload["kind"] == "unknown_outcome" else "waiting"
            case "approval.closed" if effect.outcome == "waiting":
                effect.outcome = payload["cause"]
            case "approval.decided":
                effect.rulings.append(payload)
                effect.arguments = payload.get("arguments", effect.arguments)
                if payload["decision"] == "happened":
                    effect.outcome, effect.result, effect.receipt = "done", payload.get("result"), event
            case "outcome.settled" if payload["happened"]:
                effect.outcome, effect.receipt = "done", event
            case "effect.started":
                effect.attempts += 1
            case "effect.finished":
                effect.outcome, effect.result = "failed" if payload.get("failed") else "done", payload.get("result")
                effect.receipt, effect.artifact = event, payload.get("artifact")
                effect.stand_in = payload.get("standIn")
                effect.seconds = began.seconds if began else None
            case "effect.failed" | "effect.refused":
                effect.result, effect.receipt = payload["message"], event


def _first_words(payload: Payload) -> Json:
    found = payload.get("error") or payload
    return next(
        (found[name] for name in ("message", "text", "cause", "name", "tool", "to") if name in found), found or ""
    )
