"""Sends spans to the collector. A trace's id is its run's, so one that is sent twice is still one trace."""

import logging
import threading
from collections import deque
from datetime import datetime
from functools import cache
from uuid import UUID

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from hypha_infra import database
from hypha_site.telemetry import spans
from hypha_site.telemetry.config import Traces
from runs import history
from runs.journal import EPOCH, MICROSECOND
from runs.models import Run

AT_ONCE = 512
# While the collector is slow or away, the oldest spans beyond these are dropped.
MAX_WAITING = 50_000

log = logging.getLogger(__name__)
_waiting: deque[ReadableSpan] = deque(maxlen=MAX_WAITING)
_sending = threading.Lock()


def export(traces: Traces, run_id: UUID) -> None:
    run = Run.objects.select_related("pack_version").defer("pack_version__content").get(id=run_id)
    made, resource = spans.of(run, history.recorded(run_id)), _resource(traces.service_name)
    database.release()
    _waiting.extend(_readable(run_id, span, resource, is_root=span is made[0]) for span in made)
    # One thread sends for all, so a collector that hangs holds up one of the threads that runs need.
    while _waiting and _sending.acquire(blocking=False):
        try:
            _send(traces, [_waiting.popleft() for _ in range(min(AT_ONCE, len(_waiting)))])
        finally:
            _sending.release()


def _send(traces: Traces, batch: list[ReadableSpan]) -> None:
    endpoint = traces.endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
    if _exporter(endpoint, tuple(traces.all_headers().items())).export(batch) is not SpanExportResult.SUCCESS:
        log.warning("The collector did not take %d spans.", len(batch))


@cache
def _exporter(endpoint: str, headers: tuple[tuple[str, str], ...]) -> OTLPSpanExporter:
    return OTLPSpanExporter(endpoint, headers=dict(headers))


@cache
def _resource(service_name: str) -> Resource:
    return Resource.create({"service.name": service_name})


def _readable(run_id: UUID, span: spans.Span, resource: Resource, *, is_root: bool) -> ReadableSpan:
    return ReadableSpan(
        span.name,
        context=_context(run_id, span.seq),
        parent=None if is_root else _context(run_id, 1),
        resource=resource,
        attributes=span.attributes,
        events=[Event(name, timestamp=_nanoseconds(at)) for name, at in span.moments],
        kind=SpanKind.CLIENT if span.attributes["gen_ai.operation.name"] == "chat" else SpanKind.INTERNAL,
        status=Status(StatusCode.ERROR if "error.type" in span.attributes else StatusCode.UNSET),
        start_time=_nanoseconds(span.start),
        end_time=_nanoseconds(span.end),
        instrumentation_scope=InstrumentationScope("hypha"),
    )


def _context(run_id: UUID, seq: int) -> SpanContext:
    """Some stores want span ids to be unique beyond their trace, so they take the run's random bits."""
    span_id = (run_id.int + seq) % 2**64
    return SpanContext(run_id.int, span_id, is_remote=False, trace_flags=TraceFlags(TraceFlags.SAMPLED))


def _nanoseconds(at: datetime) -> int:
    return (at - EPOCH) // MICROSECOND * 1000
