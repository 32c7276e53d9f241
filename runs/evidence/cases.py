"""Saves runs as regression cases, and tests published versions against them."""

from uuid import UUID

from django.db import transaction
from django.db.models import QuerySet
from django.utils.text import slugify

from access.principals import Principal, Right
from access.problems import conflict, invalid, too_large
from access.wire import Wire
from domainpacks import bundled, catalog, versions
from domainpacks.faults import PackError
from hypha_core.jsontext import clean_text
from runs import entitlement, replay
from runs.evidence import casefiles, recording, sources, testing, trace
from runs.evidence.format import Case, Expectations, ExpectedCall
from runs.evidence.testing import CaseResult
from runs.harness.lifecycle import Status
from runs.models import SavedCase

MAX_CASES = 1000
MAX_NAME = 200


class TestResults(Wire):
    pack: str
    version: str
    passed: int
    failed: int
    cases: list[CaseResult]


@transaction.atomic
def save(principal: Principal, run_id: UUID, name: str = "") -> SavedCase:
    """The case expects what the run did."""
    run = sources.locked(principal, run_id)
    events, pack = replay.whole(run), versions.load(run.pack_version_id)
    traced = trace.of(run.id, events)
    if traced.state.status in (Status.QUEUED, Status.RUNNING):
        raise conflict("RUN_BUSY", "This run is at work; save it once it has ended or waits.")
    if len(name := clean_text(name).strip() or f"run {run.id}") > MAX_NAME:
        raise invalid(f"name: at most {MAX_NAME} characters.")
    if saved(principal, pack.spec.id).count() >= MAX_CASES:
        raise conflict("TOO_MANY_CASES", f"A pack keeps at most {MAX_CASES:,} saved cases; download and delete some.")
    heard = recording.of(run.id, events, sources.history_of(pack, run, events).messages)
    text = _storable(Case.model_validate({**dict(heard), "name": name, "expect": _what_it_did(traced)}))
    origin = {"session_id": run.session_id, "run": run, "saved_by": principal.actor}
    return SavedCase.objects.create(tenant=run.tenant, pack=pack.spec.id, name=name, text=text, **origin)


def saved(principal: Principal, pack: str | None = None) -> QuerySet[SavedCase]:
    principal.require(Right.OPERATE)
    rows = SavedCase.objects.filter(tenant=principal.tenant).defer("text")
    return rows if pack is None else rows.filter(pack=clean_text(pack))


def file_of(principal: Principal, case_id: UUID) -> tuple[str, str]:
    """The name and text of the file for the pack's `cases` folder."""
    row = entitlement.one(saved(principal), case_id)
    return f"{slugify(row.name)[:80] or row.id}.yaml", row.text


def delete(principal: Principal, case_id: UUID) -> None:
    entitlement.one(saved(principal), case_id).delete()


def results(principal: Principal, pack: str, version: str | None = None) -> TestResults:
    """Play the pack's saved cases against a published version, now. A bundled pack brings its own as well."""
    row = catalog.version(principal, pack, version)
    cases: list[tuple[UUID | None, Case]] = [
        (None, case) for folder in bundled.folders() if folder.name == row.pack for case in casefiles.in_folder(folder)
    ]
    for case_id, text in saved(principal, row.pack).order_by("id").values_list("id", "text"):
        cases.append((case_id, casefiles.parse(text.encode(), "case.yaml")))
    compiled = versions.load(row.id)
    found = [testing.run_case(compiled, case).model_copy(update={"id": case_id}) for case_id, case in cases]
    passed = sum(result.passed for result in found)
    return TestResults(pack=row.pack, version=row.version, passed=passed, failed=len(found) - passed, cases=found)


def _what_it_did(traced: trace.Trace) -> Expectations:
    calls = [
        ExpectedCall(tool=call.tool, arguments=call.arguments, policy=call.policy, outcome=call.outcome)
        for call in traced.calls
    ]
    error = traced.error.code if traced.error else None
    return Expectations(
        status=traced.state.status, error=error, output=traced.output, path=traced.path or None, calls=calls
    )


def _storable(case: Case) -> str:
    text = casefiles.text_of(case)
    try:
        casefiles.parse(text.encode(), "case.yaml")
    except PackError as error:
        raise too_large(
            f"This run does not fit in a case, which has a pack's limits. {error.faults[0].cause}"
        ) from None
    return text
