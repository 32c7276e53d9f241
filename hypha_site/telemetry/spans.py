"""A run's events as spans, named by OpenTelemetry's GenAI conventions. No text and no user's id goes into them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.conf import settings

from runs.harness import events as e
from runs.harness.messages import Usage
from runs.history import Recorded
from runs.models import Run

# The conventions' names for the providers that we call otherwise.
_PROVIDERS = {"google": "gcp.gemini", "openai-compatible": "openai"}
# The key under which the model's span is open. Calls count from 1.
_MODEL = 0


@dataclass
class Span:
    # Of the event that began it.
    seq: int
    name: str
    start: datetime
    end: datetime
    attributes: dict[str, Any]
    moments: list[tuple[str, datetime]] = field(default_factory=list)


def of(run: Run, events: Sequence[Recorded]) -> list[Span]:
    """The run's own span comes first."""
    shared = {"gen_ai.conversation.id": str(run.session_id), "hypha.tenant": run.tenant}
    spans = [_agent(run, events), *_calls(run, events)]
    for span in spans:
        span.attributes = {name: value for name, value in (span.attributes | shared).items() if value is not None}
    return spans


def _agent(run: Run, events: Sequence[Recorded]) -> Span:
    pack = run.pack_version
    attributes = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.provider.name": "hypha",
        "gen_ai.agent.name": pack.pack,
        "gen_ai.agent.version": pack.version,
        "hypha.run.status": run.status,
        "error.type": run.error_code if run.status == "failed" else None,
        **_usage(Usage(input_tokens=run.input_tokens, output_tokens=run.output_tokens, cost=run.cost)),
    }
    kinds = e.ApprovalRequested | e.ApprovalDecided | e.ApprovalClosed | e.EffectRefused | e.RetryScheduled
    moments = [(e.KINDS[type(each.event)].type, each.at) for each in events if isinstance(each.event, kinds)]
    return Span(1, f"invoke_agent {pack.pack}", events[0].at, events[-1].at, attributes, moments)


def _calls(run: Run, events: Sequence[Recorded]) -> Iterator[Span]:
    """One span for each attempt. What a fork copied from its source was not called."""
    running: dict[int, Span] = {}
    for seq, (event, at, *_) in enumerate(events, 1):
        key = getattr(event, "call", _MODEL)
        if isinstance(event, e.ModelRequested | e.EffectStarted) and seq > (run.copied_seq or 0):
            if key in running:
                yield _ended(running[key], at, {"error.type": "interrupted"})
            name, attributes = _chat(event) if isinstance(event, e.ModelRequested) else _tool(event)
            running[key] = Span(seq, name, at, at, attributes)
        elif key in running and (outcome := _outcome(event)):
            yield _ended(running.pop(key), at, outcome)
    yield from (_ended(span, events[-1].at, {"error.type": "interrupted"}) for span in running.values())


def _chat(event: e.ModelRequested) -> tuple[str, dict[str, Any]]:
    table = settings.HYPHA.models.get(event.model)
    model, provider = getattr(table, "model", event.model), table.provider if table else "scripted"
    return f"chat {model}", {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        "gen_ai.request.model": model,
    }


def _tool(event: e.EffectStarted) -> tuple[str, dict[str, Any]]:
    return f"execute_tool {event.tool}", {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": event.tool,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": str(event.call),
    }


def _outcome(event: e.Event) -> dict[str, Any] | None:
    match event:
        case e.ModelReplied():
            stop = "length" if event.cut_off else "tool_calls" if event.calls else "stop"
            said = {"gen_ai.response.model": event.model or None, "gen_ai.response.finish_reasons": [stop]}
            return {**said, **_usage(event.usage), "hypha.cached": bool(event.cached)}
        case e.EffectFinished():
            return {"error.type": "refused" if event.failed else None, "hypha.cached": bool(event.cached)}
        case e.ModelFailed() | e.EffectFailed():
            return {"error.type": event.kind.value}
    return None


def _usage(usage: Usage) -> dict[str, Any]:
    tokens = {"gen_ai.usage.input_tokens": usage.input_tokens, "gen_ai.usage.output_tokens": usage.output_tokens}
    return {**tokens, "hypha.cost": None if usage.cost is None else float(usage.cost)}


def _ended(span: Span, at: datetime, outcome: dict[str, Any]) -> Span:
    span.end, span.attributes = at, span.attributes | outcome
    return span
