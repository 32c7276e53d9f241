"""Circuit breakers, shared by all workers: after a row of failures, a model or connection is left alone a while."""

import logging
import time

from django.db import OperationalError

from hypha_infra import database
from runs.adapters.base import Failure
from runs.harness.messages import Fault, FaultKind
from runs.journal import Conditions

FAILURES_TO_OPEN = 10
OPEN_SECONDS = 5

_FAILED = """
    INSERT INTO runs_circuit AS c (name, failures) VALUES (%s, 1)
        ON CONFLICT (name) DO UPDATE SET failures = c.failures + 1,
           open_until = CASE WHEN c.failures + 1 >= %s THEN now() + %s * interval '1 s' END
"""

log = logging.getLogger(__name__)


def admit(conditions: Conditions, name: str) -> None:
    seconds = (conditions.circuits.get(name) or 0) - (time.monotonic() - conditions.seen_at)
    if conditions.circuits.get(name) and seconds > 0:
        raise Failure(FaultKind.CIRCUIT_OPEN, f"The {name} keeps failing, and is being left alone.", seconds)


def report(conditions: Conditions, name: str, fault: Fault | None) -> None:
    """A refusal is an answer, so it shows that the other side is up."""
    try:
        if fault and fault.kind in (FaultKind.UNAVAILABLE, FaultKind.UNKNOWN):
            database.rows(_FAILED, [name, FAILURES_TO_OPEN, OPEN_SECONDS])
        elif name in conditions.circuits and (fault is None or fault.kind is FaultKind.REFUSED):
            database.rows("DELETE FROM runs_circuit WHERE name = %s", [name])
    except OperationalError:
        log.warning("The circuit of the %s was not updated.", name)
        database.start_afresh()
