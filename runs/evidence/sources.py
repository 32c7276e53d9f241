"""A run that a fork or a case is made from."""

from collections.abc import Sequence
from uuid import UUID

from access.principals import Principal, Right
from access.problems import conflict
from domainpacks.compiled import Pack
from runs import entitlement, history
from runs.harness.conversation import Conversation
from runs.harness.state import State
from runs.history import Recorded
from runs.models import Run, Session


def locked(principal: Principal, run_id: UUID) -> Run:
    """Erasure closes a session under this lock, so no copy of its words is made behind it."""
    principal.require(Right.OPERATE)
    run = entitlement.one(entitlement.runs(principal), run_id)
    run.session = Session.objects.select_for_update(no_key=True).get(id=run.session_id)
    if run.session.closed_at:
        raise conflict("SESSION_CLOSED", "This run's session is closed.")
    return run


def history_of(pack: Pack, run: Run, events: Sequence[Recorded]) -> Conversation:
    """The turns before the run's own. A fork has them in its first event."""
    start = State(run_id=run.id, conversation=history.before(pack, run.session_id, run.number))
    return history.folded(start, events[:1]).conversation.without_carried()
