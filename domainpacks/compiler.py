"""Turns a document into a checked pack, or says everything that is wrong with it."""

from collections.abc import Callable, Iterable
from itertools import islice

from domainpacks import parsing
from domainpacks.checks import facts, format, governance, schemas, tools, workflows
from domainpacks.faults import MAX_FAULTS, Fault, PackError
from domainpacks.source import Node
from domainpacks.spec import PackSpec
from hypha_core import jsontext
from hypha_core.jsontext import Json

Check = Callable[[PackSpec], Iterable[Fault]]

CHECKS: tuple[Check, ...] = (governance.faults, schemas.faults, tools.faults, workflows.faults, facts.faults)


def compile_document(document: dict[str, Json], *further: Check) -> PackSpec:
    """Raises PackError. `further` checks are for what only an installation knows."""
    spec, faults = format.validate(PackSpec, _storable(document))
    if spec:
        faults += islice((fault for check in (*CHECKS, *further) for fault in check(spec)), MAX_FAULTS)
    if faults or not spec:
        raise PackError(faults)
    return spec


def compile_source(source: Node, *further: Check) -> PackSpec:
    """The same, with a file and line on each fault."""
    try:
        return compile_document(source.plain(), *further)
    except PackError as error:
        raise source.located(error.faults) from None


def document_of(spec: PackSpec) -> dict[str, Json]:
    """What is hashed, stored and compared. Spelling out a default does not make another pack."""
    return spec.model_dump(mode="json", exclude_defaults=True)


def _storable(document: dict[str, Json]) -> Json:
    try:
        document = jsontext.clean(document)
    except ValueError:
        raise PackError([Fault((), parsing.TOO_DEEP)]) from None
    if len(jsontext.canonical(document)) > parsing.MAX_BYTES:
        raise PackError([Fault((), parsing.TOO_LARGE)])
    return document
