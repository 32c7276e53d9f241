"""Finds the session and run for a chat history, since chat clients send the history and no id.

A session is continued only when it alone has reached this history and has not gone on since. In any doubt a new one
starts from what the client sent, so no two conversations ever meet.
"""

from collections import defaultdict
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

import msgspec
from django.db import transaction
from django.utils import timezone

from access import idempotency
from access.principals import Principal, Right
from access.problems import conflict, invalid
from domainpacks import versions
from domainpacks.compiled import Pack
from hypha_core import jsontext
from hypha_infra import database
from hypha_site.interfaces.transcripts import Transcript, continued
from hypha_site.models import ChatMark
from runs import history, submitting
from runs.harness.conversation import Conversation
from runs.harness.events import EffectStarted
from runs.harness.messages import Message
from runs.models import Event, Run

Kind = ChatMark.Kind
# Three attempts of ten minutes each are the most that OpenAI's clients make by default.
RETRIED_WITHIN = timedelta(hours=1)
KEPT_FOR = timedelta(days=90)

# Two marks for a history are enough to know that it is not one conversation's alone.
_MARKS = """
    SELECT h.position - 1, m.* FROM unnest(%s::bytea[]) WITH ORDINALITY h (digest, position), LATERAL (
        SELECT m.run_id, m.kind, m.created_at > now() - %s, r.session_id, r.number, r.ended_at IS NOT NULL,
               r.number = s.run_count
          FROM hypha_site_chatmark m JOIN runs_run r ON r.id = m.run_id JOIN runs_session s ON s.id = r.session_id
         WHERE m.digest = h.digest AND s.closed_at IS NULL ORDER BY m.created_at DESC LIMIT 2) m
"""
_MARK = """
    INSERT INTO hypha_site_chatmark (digest, run_id, kind) VALUES (%s, %s, %s)
    ON CONFLICT (digest, run_id) DO UPDATE SET created_at = now()
"""


class Turn(NamedTuple):
    run_id: UUID
    kind: str


class _Mark(NamedTuple):
    run_id: UUID
    kind: str
    recent: bool
    session_id: UUID
    number: int
    ended: bool
    is_latest: bool


@transaction.atomic
def take(principal: Principal, chat: Transcript, *, retrying: bool, idempotency_key: str | None) -> Turn:
    principal.require(Right.START_RUNS)
    principal.require_user(chat.user_id)
    if idempotency_key is None:
        return _take(principal, chat, retrying)
    taken = []

    def first_time() -> idempotency.Outcome:
        taken.append(_take(principal, chat, retrying=False))
        return idempotency.Outcome(200, *taken[0])

    earlier = idempotency.once((principal.credential, "chat", idempotency_key), chat.digests[-1], first_time)
    return Turn(earlier.resource_id, earlier.answer or "") if earlier and earlier.resource_id else taken[0]


def note_reply(chat: Transcript, run_id: UUID, reply: str, *, waits: bool) -> None:
    database.rows(_MARK, [chat.digest_with(reply), run_id, (Kind.NOTIFIED if waits else Kind.ANSWERED).value])


def run_before(run_id: UUID) -> UUID:
    run = Run.objects.get(id=run_id)
    return Run.objects.get(session=run.session_id, number=run.number - 1).id


def forget_old() -> None:
    ChatMark.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()


def _take(principal: Principal, chat: Transcript, retrying: bool) -> Turn:
    # Requests that go on from one history take turns, so the second sees what the first did.
    database.rows("SELECT pg_advisory_xact_lock(%s)", [int.from_bytes(chat.digests[-2][:8], signed=True)])
    found = _marks(chat, start=len(chat.messages) - 1)
    previous, same = _only(found[0]), found[1]
    if retrying and same and same[0].recent:
        return Turn(same[0].run_id, same[0].kind)
    if previous and (done := next((mark for mark in same if _must_not_repeat(mark)), None)):
        return Turn(done.run_id, done.kind)
    if len(found[0]) > 1 and any(mark.recent and _has_written(mark) for mark in same):
        # Either a reply is being regenerated, or a twin conversation asks the same. Only the user knows which.
        raise conflict("ALREADY_ACTED", "These same messages have already acted. To act again, say it in other words.")
    turn = _go_on(principal, chat, previous) if previous and previous.is_latest else _branch(principal, chat)
    database.rows(_MARK, [chat.digests[-1], turn.run_id, str(turn.kind)])
    return turn


def _marks(chat: Transcript, start: int) -> dict[int, list[_Mark]]:
    """For each history from that of `start` messages on, counted from there; the newest first."""
    found = defaultdict(list)
    for position, *mark in database.rows(_MARKS, [list(chat.digests[start:]), RETRIED_WITHIN]):
        found[position].append(_Mark(*mark))
    return found


def _only(marks: list[_Mark]) -> _Mark | None:
    """A history that ends with the user's message is that run's only if the client never got a reply to it."""
    if len(marks) != 1:
        return None
    replies = (Kind.ANSWERED, Kind.NOTIFIED)
    given = ChatMark.objects.filter(run=marks[0].run_id, kind__in=replies)
    return marks[0] if marks[0].kind in replies or not given.exists() else None


def _must_not_repeat(mark: _Mark) -> bool:
    """Asking for another answer must not make a payment again."""
    return mark.kind != Kind.HELD and (not mark.ended or _has_written(mark))


def _has_written(mark: _Mark) -> bool:
    intents = Event.objects.filter(run=mark.run_id, type="effect.started").values_list("body", flat=True)
    return any(msgspec.json.decode(body, type=EffectStarted).writes for body in intents if body)


def _go_on(principal: Principal, chat: Transcript, previous: _Mark) -> Turn:
    if not previous.ended:
        return Turn(previous.run_id, Kind.HELD)
    run_id = submitting.submit(principal, previous.session_id, _input(principal, chat))
    return Turn(run_id, Kind.ASKED if previous.kind == Kind.ANSWERED else Kind.ASKED_LATE)


def _branch(principal: Principal, chat: Transcript) -> Turn:
    pack = versions.current(principal.tenant, chat.pack).pack
    earlier = _earlier(pack, chat) if len(chat.messages) > 1 and history.has_history(pack) else ()
    session = submitting.open_session(principal, chat.pack, chat.user_id)
    return Turn(submitting.submit(principal, session.id, _input(principal, chat), history=earlier), Kind.ASKED)


def _earlier(pack: Pack, chat: Transcript) -> tuple[Message, ...]:
    """As far as the history is known, the model gets it with its tool calls; beyond that, as the client sent it."""
    before, found = chat.messages[:-1], _marks(chat, start=0)
    for count in range(len(before), 0, -1):
        if mark := _only(found[count]):
            if not mark.ended:
                raise conflict("SESSION_BUSY", "This conversation has an unfinished run, so it cannot be changed yet.")
            return continued(history.before(pack, mark.session_id, mark.number + 1), before[count:])
    return continued(Conversation(), before)


def _input(principal: Principal, chat: Transcript) -> jsontext.Json:
    text = chat.messages[-1].text
    schema = versions.current(principal.tenant, chat.pack).pack.spec.input
    if schema is None or schema.get("type") == "string":
        return text
    try:
        return jsontext.loads(text)
    except ValueError as error:
        raise invalid(f"This pack takes JSON, and the last message is not JSON: {error}") from None
