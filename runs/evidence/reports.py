"""Test results and what-ifs for a terminal and for CI."""

import re
from collections import Counter
from collections.abc import Iterator
from textwrap import indent
from xml.etree import ElementTree

from hypha_core.jsontext import as_text
from runs.evidence.testing import CaseResult
from runs.evidence.whatif import WhatIf

# A terminal would obey these, and XML cannot hold most of them.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


def of_case(result: CaseResult) -> str:
    head = f"{'ok  ' if result.passed else 'FAIL'} {result.name}"
    return _inert(
        "\n".join(filter(None, [head, *(indent(_said(result, kind), "     ") for kind in ("failed", "skipped"))]))
    )


def junit(suite: str, results: list[CaseResult]) -> bytes:
    counts = {"tests": str(len(results)), "failures": str(sum(not each.passed for each in results)), "errors": "0"}
    root = ElementTree.Element("testsuites", counts)
    seconds = f"{sum(each.seconds for each in results):.3f}"
    cases = ElementTree.SubElement(root, "testsuite", counts, name=suite, time=seconds)
    for result in results:
        case = ElementTree.SubElement(
            cases, "testcase", classname=suite, name=_inert(result.name), time=f"{result.seconds:.3f}"
        )
        if failed := [check.name for check in result.checks if check.outcome == "failed"]:
            failure = ElementTree.SubElement(case, "failure", message=_inert(", ".join(failed)))
            failure.text = _inert(_said(result, "failed"))
        if skipped := _said(result, "skipped"):
            ElementTree.SubElement(case, "system-out").text = _inert(skipped)
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return document


def of_what_if(found: WhatIf) -> Iterator[str]:
    for treatment in ("allow", "deny", "hold"):
        for call in (call for call in found.changes if call.after == treatment):
            place = f"run {call.run_id}, event {call.seq}"
            yield _inert(
                f"{call.before} -> {call.after}  {call.tool}({as_text(call.arguments)})\n    {place}: {call.why}"
            )
    for refused in found.refused_inputs:
        yield _inert(f"input refused\n    run {refused.run_id}: {refused.why}")
    count = Counter(call.after for call in found.changes)
    yield (
        f"Of {found.calls} calls in {found.runs} runs, {found.pack} {found.version} would newly "
        f"allow {count['allow']}, deny {count['deny']} and hold {count['hold']}."
    )


def _said(result: CaseResult, outcome: str) -> str:
    mark = "" if outcome == "failed" else f" ({outcome})"
    return "\n".join(
        f"{check.name}{mark}:\n{indent(check.detail, '  ')}"
        if "\n" in check.detail
        else f"{check.name}{mark}: {check.detail}"
        for check in result.checks
        if check.outcome == outcome
    )


def _inert(text: str) -> str:
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
