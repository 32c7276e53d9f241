from django.db.models.functions import Now

from hypha_site.interfaces import turns
from hypha_site.interfaces.transcripts import Transcript
from hypha_site.models import ChatMark
from runs.harness.messages import Message
from runs.models import Session
from tests.scripts import call, say


def take(world, *texts):
    messages = [Message(role=("user", "assistant")[at % 2], text=text) for at, text in enumerate(texts)]
    chat = Transcript.of("default", "c_7", "support", messages)
    run = world.settle({"id": turns.take(world.app.principal, chat, retrying=False, idempotency_key=None).run_id})
    turns.note_reply(chat, run["id"], run["output"], waits=False)
    return run


def test_nothing_is_taken_over_from_a_closed_session(world):
    world.publish()
    world.model.replies.extend([call("lookup"), say("A"), say("B"), say("C")])
    take(world, "One"), take(world, "One", "A", "Two")
    assert world.told
    Session.objects.update(closed_at=Now())
    take(world, "One", "A", "Two", "B", "Three")
    assert not world.told


def test_marks_are_forgotten_in_time(world):
    world.publish()
    world.model.replies.append(say("A"))
    take(world, "One")
    ChatMark.objects.filter(kind="asked").update(created_at=Now() - turns.KEPT_FOR * 2)
    turns.forget_old()
    assert [mark.kind for mark in ChatMark.objects.all()] == ["answered"]
