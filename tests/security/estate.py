"""One tenant with a record of every kind, and a caller of every kind."""

import json
import re

from django.contrib.contenttypes.models import ContentType
from django.test import Client

from access import people
from access.models import ApiKey, Person
from access.principals import Principal, Role
from hypha_core import jsontext
from memory.models import Conflict, IndexJob, Tombstone
from runs import pins
from runs.models import Run, ToolPin
from tests.runs.remembering import fact, facts
from tests.scripts import call, say
from tests.security.allowed import MINE, TURNS
from tests.world import ok

# In all that c_7 has said, and in nothing that a caller sends.
WORD = "zanzibar"
WAITING = {
    "start": "wait",
    "states": {"wait": {"signal": {"name": "paid"}, "next": [{"to": "end"}]}, "end": {"end": {}}},
}


class Estate:
    def __init__(self, world, api):
        self.keys = {role: api(role) for role in ("owner", "operator", "reviewer", "app")}
        self.keys |= {"user": api("user", user_id="c_7"), "stranger": api("user", user_id="c_8")}
        self.keys["outsider"] = api("owner", tenant="acme")
        self.cookies = {role: _signed_in(role, "default", role) for role in ("owner", "operator", "reviewer")}
        self.cookies["outsider"] = _signed_in("outsider", "acme", "owner")
        records = self._runs(world) | self._memories(world) | self._controls(world)
        self.ids = {str(each) for each in records.values()}
        self.names = records | {"pack": "support", "version": "1", "step": 1, "key": "note", "name": "none"}
        self.names |= {
            "app_label": "runs",
            "url": "nothing",
            "content_type_id": ContentType.objects.get_for_model(Run).id,
        }

    def _runs(self, world):
        world.publish()
        world.publish(id="remembering", memory={})
        world.publish(id="waiting", workflow=WAITING)
        world.add_model("extraction", lambda _: facts(fact(f"Lives in {WORD}", f"live in {WORD}")))
        ended = world.say(WORD, say(WORD))
        asking = world.say(WORD, call("refund", amount=900), session=world.open())
        ok(world.app.post("/memories", {"scope": MINE, "content": f"Was born in {WORD}"}))
        remembered = world.say(f"I live in {WORD}", say(WORD), session=world.open("remembering"))
        world.work()
        return {
            "session_id": world.session,
            "run_id": ended["id"],
            "other_id": asking["id"],
            "approval_id": asking["approvals"][0]["id"],
            "paused_run": world.say(WORD, session=world.open("waiting"))["id"],
            "remembered_run": remembered["id"],
            "remembered_session": remembered["sessionId"],
        }

    def _memories(self, world):
        def write(content, **fields):
            return ok(world.app.post("/memories", {"scope": MINE, "content": f"{content} {WORD}", **fields}))

        memory, untrue, verified = write("Likes tea from"), write("Owns"), write("Works in", canonicalKey="work")
        ok(world.app.post(f"/memories/{untrue['id']}/invalidate", {"reason": WORD}))
        ok(self.keys["reviewer"].post(f"/memories/{verified['id']}/verify"))
        write("Is out of work in", canonicalKey="work")
        ok(world.app.put("/working-memory/note", {"scope": MINE, "value": WORD}))
        IndexJob.objects.update(attempts=10, due_at=None)
        return {
            "id": memory["id"],
            "scope_hash": memory["scopeHash"],
            "invalidated_id": untrue["id"],
            "tombstone_id": Tombstone.objects.get().id,
            "conflict_id": Conflict.objects.first().id,
            "retrieval_id": ok(world.app.post("/retrievals", {"scope": MINE, "query": WORD}))["id"],
            "extraction_id": ok(world.app.post("/extractions", TURNS | {"sourceId": WORD}))["id"],
            "import_id": ok(self.keys["app"].post("/imports", {"scope": MINE, "content": WORD}))["id"],
        }

    def _controls(self, world):
        for description in ("Adds.", WORD):
            pins.observe("default", "sums", "add", drifted := {"description": description, "input": {}, "output": None})
        ok(world.operator.post("/tool-switches", {"pack": "waiting", "tool": "lookup", "on": False}))
        schedule = {"sessionId": world.session, "input": WORD, "cron": "0 9 1 1 *"}
        run = Run.objects.get(session=world.session)
        return {
            "pin_id": ToolPin.objects.get().id,
            "drift": jsontext.content_hash(drifted),
            "schedule_id": ok(world.app.post("/schedules", schedule))["id"],
            "artifact_id": ok(world.app.post(f"/sessions/{world.session}/artifacts?path={WORD}", [WORD]))["id"],
            "case_id": ok(world.operator.post(f"/runs/{run.id}/cases", {"name": WORD}))["id"],
            "erasure_id": ok(self.keys["owner"].post("/erasures", {"userId": "c_9"}))["id"],
            "key_id": ApiKey.objects.get(user_id="c_8").id,
        }

    def filled(self, row):
        """A row's method, path and body, with real records in them."""
        names = self.names | {name: self.names.get(other, other) for name, other in row.using.items()}
        text = re.sub(r"\{(\w+)\}", lambda name: str(names[name[1]]), json.dumps([*row.request.split(" "), row.body]))
        return json.loads(text)

    def headers(self, caller, *, cookie=False):
        if cookie and caller in self.cookies:
            return {"Cookie": f"sessionid={self.cookies[caller]}"}
        return {"Authorization": f"Bearer {self.keys[caller].secret}"} if caller in self.keys else {}

    def leaks(self, row, answer):
        """What an answer holds of the tenant's records, beyond what the request named."""
        sent = json.dumps(self.filled(row))
        return [each for each in (WORD, *self.ids) if each in answer.lower() and each not in sent]


def _signed_in(username, tenant, role):
    people.add(Principal.system(tenant), username, {Role(role)})
    browser = Client()
    browser.force_login(Person.objects.get(username=username))
    return browser.cookies["sessionid"].value
