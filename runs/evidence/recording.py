"""Turns a run's events into what the world told it, in a form that another version of the pack can be told too."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any
from uuid import UUID

import msgspec

from runs.evidence import trace
from runs.evidence.format import Recording
from runs.harness import events as e
from runs.harness.fold import CRASH
from runs.harness.lifecycle import Phase, Status
from runs.harness.messages import Fault, Message
from runs.harness.state import OpenCall, Stage, State
from runs.history import Recorded

Entry = dict[str, Any]


def of(run_id: UUID, events: Sequence[Recorded], history: Sequence[Message] = ()) -> Recording:
    recorder, state = _Recorder(), State(run_id=run_id)
    for before, event, state in trace.moments(run_id, events):
        recorder.hear(before, event, state.now)
    heard = {"replies": recorder.replies, "results": recorder.results, "answers": recorder.answers}
    earlier = [msgspec.json.decode(msgspec.json.encode(message)) for message in history]
    return Recording.model_validate({"input": state.input, "user": state.user_id, "history": earlier, **heard})


class _Recorder:
    def __init__(self) -> None:
        self.replies: list[Entry] = []
        self.results: list[Entry] = []
        self.answers: list[Entry] = []

    def hear(self, before: State, event: e.Event, at: datetime) -> None:
        """Each time is counted from the event before, so calls that overlapped add up to the time that they took."""
        seconds = max((at - before.now).total_seconds(), 0)
        took = {"seconds": min(round(seconds, 3), 86400)}
        match event:
            case e.ModelReplied():
                calls = [{"name": call.tool, "arguments": call.arguments} for call in event.calls]
                said = {"text": event.text, "toolCalls": calls, "cutOff": event.cut_off, "model": event.model}
                self.replies.append({**said, "cost": None, **msgspec.to_builtins(event.usage), **took})
            case e.ModelFailed():
                self.replies.append({**_fault(event), **took})
            case e.EffectFinished():
                outcome = {"result": event.result, "failed": event.failed, "artifact": event.artifact}
                self.results.append({**_about(before.numbered(event.call)), **outcome, **took})
            case e.EffectFailed():
                self.results.append({**_about(before.numbered(event.call)), **_fault(event), **took})
            case e.RunResumed() if event.crashed or event.restored:
                self.results += [{**_about(call), **_fault(CRASH)} for call in before.at_stage(Stage.SENT)]
                self.replies += [_fault(CRASH)] if before.phase is Phase.REASONING else []
            case _ if (answer := _answer(before, event)) is not None:
                # Rounded up, so that a timer which fired then fires again.
                self.answers.append({"after": round(seconds + 0.001, 3), **answer})


def _answer(before: State, event: e.Event) -> Entry | None:
    here = {"state": before.workflow.state}
    match event:
        case e.ApprovalDecided():
            asked = next(each for each in before.approvals if each.id == event.id)
            about = {**here, "kind": asked.kind, "tool": asked.tool, "arguments": asked.arguments}
            decided = {"decision": event.decision, "by": event.by, "reason": event.reason}
            return {**about, **decided, "edited": event.arguments, "result": event.result}
        case e.SignalReceived():
            return {"signal": event.name, "data": event.data}
        case e.TransitionRequested():
            return {**here, "transition": event.to}
        case e.CancelRequested():
            return {"cancel": True}
        case e.RunResumed() if before.status is Status.WAITING:
            return {}
    return None


def _about(call: OpenCall) -> Entry:
    return {"tool": call.call.tool, "arguments": call.call.arguments}


def _fault(fault: Fault) -> Entry:
    return {"fault": {"kind": fault.kind, "message": fault.message, "retryAfter": fault.retry_after}}
