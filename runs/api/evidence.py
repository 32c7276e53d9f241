from datetime import datetime
from io import BytesIO
from uuid import UUID

from django.http import FileResponse
from pydantic import Field

from access.principals import Principal, Right
from access.rest import Endpoint, operation
from access.wire import Name, Page, PageQuery, Seq, Wire
from domainpacks import catalog, publishing
from hypha_core.jsontext import Json
from runs import entitlement
from runs.api.runs import Waiting
from runs.evidence import cases, comparison, evaluation, forks, whatif
from runs.evidence.format import Expectations
from runs.models import SavedCase
from runs.presenting import RunView, show_run


class NewFork(Wire):
    step: Seq = Field(0, description="The first model call that is made anew; 0 repeats nothing.")
    version: Name | None = None
    model: Name | None = None
    input: Json = None
    perform_writes: bool = Field(False, strict=True)


class NewCase(Wire):
    name: str = ""


class CaseQuery(PageQuery):
    pack: Name | None = None


class CaseView(Wire):
    id: UUID
    name: str
    pack: str
    run_id: UUID
    saved_by: str
    saved_at: datetime


class LastRuns(Wire):
    last: int = whatif.DEFAULT_RUNS


def case_view(row: SavedCase) -> CaseView:
    return CaseView(**{name: getattr(row, name) for name in CaseView.model_fields})


def show_case(principal: Principal, case_id: UUID) -> CaseView:
    return case_view(entitlement.one(cases.saved(principal), case_id))


class Forks(Endpoint):
    @operation(Right.OPERATE, status=201, reread=show_run)
    def post(self, principal: Principal, run_id: UUID, body: NewFork, query: Waiting) -> RunView:
        """Fork a run at a step, with another version, model or input. By default no write is performed."""
        return show_run(principal, forks.fork(principal, run_id, **dict(body)))


class Diff(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, run_id: UUID, other_id: UUID) -> comparison.Comparison:
        """Two runs side by side."""
        return comparison.compare(principal, run_id, other_id)


class Evaluations(Endpoint):
    @operation(Right.OPERATE, asks=True)
    def post(self, principal: Principal, run_id: UUID, body: Expectations) -> evaluation.Evaluation:
        """Check a run's events against expectations. Only a judge contacts a model."""
        return evaluation.evaluate_run(principal, run_id, body)


class RunCases(Endpoint):
    @operation(Right.OPERATE, status=201, reread=show_case)
    def post(self, principal: Principal, run_id: UUID, body: NewCase) -> CaseView:
        """Save a run as a regression case."""
        return case_view(cases.save(principal, run_id, body.name))


class Cases(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, query: CaseQuery) -> Page[CaseView]:
        """Saved cases, newest first."""
        return self.page(cases.saved(principal, query.pack), query, case_view)


class OneCase(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, case_id: UUID) -> CaseView:
        return show_case(principal, case_id)

    @operation(Right.OPERATE, status=204)
    def delete(self, principal: Principal, case_id: UUID) -> None:
        cases.delete(principal, case_id)


class CaseFile(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, case_id: UUID) -> FileResponse:
        """The case as YAML, for the pack's `cases` folder."""
        name, text = cases.file_of(principal, case_id)
        return FileResponse(BytesIO(text.encode()), as_attachment=True, filename=name, content_type="application/yaml")


class Tests(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, pack: str, version: str) -> cases.TestResults:
        """Play the pack's saved cases against this version."""
        return cases.results(principal, pack, version)


class CandidateWhatIf(Endpoint):
    @operation(Right.OPERATE, asks=True)
    def post(self, principal: Principal, body: bytes, query: LastRuns) -> whatif.WhatIf:
        """The calls of recent runs that a pack, given as JSON or YAML, would newly allow, deny or hold."""
        return whatif.what_if(principal, publishing.candidate(principal, body), query.last)


class VersionWhatIf(Endpoint):
    @operation(Right.OPERATE)
    def get(self, principal: Principal, pack: str, version: str, query: LastRuns) -> whatif.WhatIf:
        """The same for a published version, such as one to roll back to."""
        return whatif.what_if(principal, catalog.spec(principal, pack, version), query.last)
