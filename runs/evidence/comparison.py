"""Two runs side by side: what each said and did, aligned."""

from collections.abc import Callable, Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Literal
from uuid import UUID

from access.principals import Principal, Right
from access.wire import Wire
from hypha_core.jsontext import Json, canonical
from runs import entitlement, presenting, replay
from runs.evidence import trace
from runs.harness import events as e
from runs.presenting import RunView


class Line(Wire):
    seq: int
    kind: Literal["input", "reply", "call", "decision", "signal", "state", "ending"]
    content: dict[str, Json]
    # For a call that was not made.
    stand_in: str | None = None


class Row(Wire):
    change: Literal["same", "changed", "removed", "added"]
    left: Line | None
    right: Line | None


class Comparison(Wire):
    left: RunView
    right: RunView
    identical: bool
    rows: list[Row]


def compare(principal: Principal, left_id: UUID, right_id: UUID) -> Comparison:
    principal.require(Right.OPERATE)
    rows = list(_aligned(_lines(principal, left_id), _lines(principal, right_id)))
    left, right = (presenting.show_run(principal, run_id) for run_id in (left_id, right_id))
    return Comparison(left=left, right=right, identical=all(row.change == "same" for row in rows), rows=rows)


def _lines(principal: Principal, run_id: UUID) -> list[Line]:
    """Ids, times and retries differ between any two runs, so they are left out."""
    events = replay.whole(entitlement.one(entitlement.runs(principal), run_id))
    lines = [Line(seq=seq, **said) for seq, each in enumerate(events, 1) if (said := _said(each.event))]
    for call in trace.of(run_id, events).calls:
        content = {name: getattr(call, name) for name in ("tool", "arguments", "policy", "outcome", "result")}
        lines.append(Line(seq=call.seq, kind="call", content=content, stand_in=call.stand_in))
    return sorted(lines, key=lambda line: line.seq)


def _said(event: e.Event) -> dict[str, Json] | None:
    match event:
        case e.RunSubmitted():
            return {"kind": "input", "content": {"input": event.input}}
        case e.ModelReplied() if event.text:
            return {"kind": "reply", "content": {"text": event.text}}
        case e.ApprovalDecided():
            return {"kind": "decision", "content": {"decision": event.decision, "reason": event.reason}}
        case e.SignalReceived():
            return {"kind": "signal", "content": {"name": event.name, "data": event.data}}
        case e.WorkflowMoved():
            return {"kind": "state", "content": {"to": event.to, "by": event.by}}
        case e.RunCompleted():
            return {"kind": "ending", "content": {"status": "completed", "output": event.output}}
        case e.RunFailed() | e.RunCancelled():
            status = "failed" if isinstance(event, e.RunFailed) else "cancelled"
            return {"kind": "ending", "content": {"status": status, "error": event.error and event.error.code}}
    return None


def _aligned(left: list[Line], right: list[Line]) -> Iterator[Row]:
    """Equal lines are matched first. Between them, lines of one kind face each other."""
    for equal, olds, news in _blocks(left, right, lambda line: canonical((line.kind, line.content))):
        if equal:
            yield from (Row(change="same", left=old, right=new) for old, new in zip(olds, news, strict=True))
            continue
        for alike, gone, come in _blocks(olds, news, lambda line: canonical((line.kind, line.content.get("tool")))):
            if alike:
                yield from (_pair(old, new) for old, new in zip_longest(gone, come))
            else:
                yield from (Row(change="removed", left=old, right=None) for old in gone)
                yield from (Row(change="added", left=None, right=new) for new in come)


def _pair(old: Line, new: Line) -> Row:
    return Row(change="same" if canonical(old.content) == canonical(new.content) else "changed", left=old, right=new)


def _blocks(
    left: list[Line], right: list[Line], key: Callable[[Line], bytes]
) -> Iterator[tuple[bool, list[Line], list[Line]]]:
    matcher = SequenceMatcher(None, list(map(key, left)), list(map(key, right)))
    for tag, start, end, other_start, other_end in matcher.get_opcodes():
        yield tag == "equal", left[start:end], right[other_start:other_end]
