from typing import Any

from django.urls import path

from access.sockets import FeedConsumer
from runs.api import approvals, controls, evidence, extractions, lineage, pins, runs, sessions
from runs.presenting import run_feed

api: list[Any] = [
    path("sessions/<uuid:session_id>/runs", runs.SessionRuns.as_view()),
    path("runs/<uuid:run_id>", runs.OneRun.as_view()),
    path("runs", runs.Runs.as_view()),
    path("runs/<uuid:run_id>/events", runs.Events.as_view()),
    path("runs/<uuid:run_id>/cancel", runs.Cancel.as_view()),
    path("runs/<uuid:run_id>/signals", runs.Signals.as_view()),
    path("runs/<uuid:run_id>/transitions", runs.Transitions.as_view()),
    path("runs/<uuid:run_id>/replay", runs.Replay.as_view()),
    path("runs/<uuid:run_id>/chain", runs.Chain.as_view()),
    path("runs/<uuid:run_id>/prompts/<int:step>", runs.Prompts.as_view()),
    path("sessions", sessions.Sessions.as_view()),
    path("sessions/<uuid:session_id>", sessions.OneSession.as_view()),
    path("sessions/<uuid:session_id>/artifacts", sessions.SessionArtifacts.as_view()),
    path("artifacts/<uuid:artifact_id>/content", sessions.ArtifactContent.as_view()),
    path("approvals", approvals.Approvals.as_view()),
    path("approvals/<uuid:approval_id>", approvals.OneApproval.as_view()),
    path("approvals/<uuid:approval_id>/decision", approvals.ApprovalDecision.as_view()),
    path("runs/<uuid:run_id>/memories", lineage.MemoriesOfRun.as_view()),
    path("memories/<uuid:id>/runs", lineage.RunsOfMemory.as_view()),
    path("extractions", extractions.Extractions.as_view()),
    path("extractions/<uuid:extraction_id>", extractions.OneExtraction.as_view()),
    path("extractions/<uuid:extraction_id>/retry", extractions.Retry.as_view()),
    path("sessions/<uuid:session_id>/extraction", extractions.OfSession.as_view()),
    path("schedules", controls.Schedules.as_view()),
    path("schedules/<uuid:schedule_id>", controls.OneSchedule.as_view()),
    path("tool-switches", controls.ToolSwitches.as_view()),
    path("pins", pins.Pins.as_view()),
    path("pins/<uuid:pin_id>/acceptance", pins.AcceptPin.as_view()),
    path("runs/<uuid:run_id>/forks", evidence.Forks.as_view()),
    path("runs/<uuid:run_id>/diff/<uuid:other_id>", evidence.Diff.as_view()),
    path("runs/<uuid:run_id>/evaluation", evidence.Evaluations.as_view()),
    path("runs/<uuid:run_id>/cases", evidence.RunCases.as_view()),
    path("cases", evidence.Cases.as_view()),
    path("cases/<uuid:case_id>", evidence.OneCase.as_view()),
    path("cases/<uuid:case_id>/file", evidence.CaseFile.as_view()),
    path("packs/what-if", evidence.CandidateWhatIf.as_view()),
    path("packs/<slug:pack>/versions/<str:version>/what-if", evidence.VersionWhatIf.as_view()),
    path("packs/<slug:pack>/versions/<str:version>/tests", evidence.Tests.as_view()),
]
sockets: list[Any] = [path("runs/<uuid:run_id>", FeedConsumer.as_asgi(source=run_feed))]
