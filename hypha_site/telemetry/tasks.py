"""A run's trace leaves once the run has ended. OpenTelemetry is loaded only then."""

from uuid import UUID

from celery import shared_task
from django.conf import settings

from hypha_infra import broker
from runs.harness import events as e
from runs.journal import Entry, Journal, projects

EXPORT = "traces.export"


@projects(e.RunCompleted, e.RunFailed, e.RunCancelled, when=lambda run: settings.HYPHA.traces and not run.state.dry)
def _ended(journal: Journal, entry: Entry) -> None:
    broker.wake(EXPORT, str(journal.run.id))


@shared_task(name=EXPORT)
def export(run_id: str) -> None:
    from hypha_site.telemetry import exporting

    if settings.HYPHA.traces:
        exporting.export(settings.HYPHA.traces, UUID(run_id))
