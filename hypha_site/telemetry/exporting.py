"""Sends spans to the collector. A trace's id is its run's, so one that is sent twice is still one trace.

This uses OTLP's messages without OpenTelemetry's SDK, which redis-py would load in every process if it were installed.
"""

import logging
import threading
from collections import deque
from datetime import datetime
from typing import Any
from uuid import UUID

import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status

from hypha_infra import database
from hypha_infra.clients import client_for
from hypha_site.telemetry import spans
from hypha_site.telemetry.config import Traces
from runs import history
from runs.journal import EPOCH, MICROSECOND
from runs.models import Run

AT_ONCE = 512
TIMEOUT_SECONDS = 10
# While the collector is slow, the oldest spans beyond these are dropped.
MAX_WAITING = 50_000

_FIELDS = {bool: "bool_value", int: "int_value", float: "double_value"}

log = logging.getLogger(__name__)
_waiting: deque[Span] = deque(maxlen=MAX_WAITING)
_sending = threading.Lock()


def export(traces: Traces, run_id: UUID) -> None:
    run = Run.objects.select_related("pack_version").defer("pack_version__content").get(id=run_id)
    made = spans.of(run, history.recorded(run_id))
    database.release()
    _waiting.extend([_message(run_id, span, is_root=span is made[0]) for span in made])
    # One thread sends for all, so a collector that hangs holds up only one of the threads that runs need.
    while _waiting and _sending.acquire(blocking=False):
        try:
            if batch := [_waiting.popleft() for _ in range(min(AT_ONCE, len(_waiting)))]:
                _send(traces, batch)
        finally:
            _sending.release()


def _send(traces: Traces, batch: list[Span]) -> None:
    resource = Resource(attributes=_attributes({"service.name": traces.service_name}))
    scope = ScopeSpans(scope=InstrumentationScope(name="hypha"), spans=batch)
    body = ExportTraceServiceRequest(resource_spans=[ResourceSpans(resource=resource, scope_spans=[scope])])
    url = traces.endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    headers = traces.all_headers() | {"Content-Type": "application/x-protobuf"}
    try:
        answer = client_for(url).post(url, content=body.SerializeToString(), headers=headers, timeout=TIMEOUT_SECONDS)
        answer.raise_for_status()
    except httpx.HTTPError:
        log.warning("The collector did not take %d spans.", len(batch))


def _message(run_id: UUID, span: spans.Span, *, is_root: bool) -> Span:
    return Span(
        name=span.name,
        trace_id=run_id.bytes,
        span_id=_span_id(run_id, span.seq),
        parent_span_id=b"" if is_root else _span_id(run_id, 1),
        kind=Span.SPAN_KIND_CLIENT if span.attributes["gen_ai.operation.name"] == "chat" else Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=_nanoseconds(span.start),
        end_time_unix_nano=_nanoseconds(span.end),
        attributes=_attributes(span.attributes),
        events=[Span.Event(name=name, time_unix_nano=_nanoseconds(at)) for name, at in span.moments],
        status=Status(code=Status.STATUS_CODE_ERROR if "error.type" in span.attributes else Status.STATUS_CODE_UNSET),
    )


def _attributes(attributes: dict[str, Any]) -> list[KeyValue]:
    return [KeyValue(key=name, value=_value(value)) for name, value in attributes.items()]


def _value(value: Any) -> AnyValue:
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(**{_FIELDS.get(type(value), "string_value"): value})


def _span_id(run_id: UUID, seq: int) -> bytes:
    """Some stores want span ids to be unique beyond their trace, so they take the run's random bits."""
    return ((run_id.int + seq) % 2**64).to_bytes(8)


def _nanoseconds(at: datetime) -> int:
    return (at - EPOCH) // MICROSECOND * 1000
