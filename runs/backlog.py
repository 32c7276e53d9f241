"""How much work one user or tenant may have in the queue. It is counted by the statement that inserts a run."""

import time

from access.principals import Principal
from access.problems import Problem

MAX_FOR_A_USER, MAX_FOR_A_TENANT = 1000, 100_000
# Counting a long queue for each run would make a burst quadratic.
RECOUNT_SECONDS = 1.0

_OF_USER = """(
    SELECT count(*) FROM runs_session this
      JOIN runs_session theirs ON (theirs.tenant, theirs.user_id) = (this.tenant, this.user_id)
      JOIN runs_run queued ON queued.session_id = theirs.id AND queued.status = 'queued'
     WHERE this.id = runs_run.session_id)"""
_OF_TENANT = "(SELECT count(*) FROM runs_run queued WHERE queued.tenant = runs_run.tenant AND queued.status = 'queued')"

# When each tenant's queue was last counted, and its length then.
_counted: dict[str, tuple[float, int]] = {}


def counts(principal: Principal) -> tuple[str, str]:
    """SQL for the user's queue and the tenant's. An application may queue what it likes for one of its users."""
    counted_at, _ = _counted.get(principal.tenant, (-RECOUNT_SECONDS, 0))
    stale = time.monotonic() - counted_at >= RECOUNT_SECONDS
    return _OF_USER if principal.user_id else "NULL", _OF_TENANT if stale else "NULL"


def require_room(principal: Principal, of_user: int | None, of_tenant: int | None) -> None:
    if of_tenant is not None:
        _counted[principal.tenant] = time.monotonic(), of_tenant
    if (of_user or 0) >= MAX_FOR_A_USER:
        raise Problem(429, "QUEUE_FULL", f"A user may have at most {MAX_FOR_A_USER:,} queued runs.")
    if _counted[principal.tenant][1] >= MAX_FOR_A_TENANT:
        raise Problem(429, "QUEUE_FULL", f"A tenant may have at most {MAX_FOR_A_TENANT:,} queued runs.")
