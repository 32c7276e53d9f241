"""A customer who keeps writing through an outage, and afterwards looks for all that was acknowledged."""

import time
import uuid
from collections import Counter

from tests import scripts
from tests.installation import until
from tests.world import ok


class Customer:
    def __init__(self, live):
        self.live, self.answers, self.name = live, Counter(), uuid.uuid4().hex
        self.runs, self.memories, self.files = [], {}, {}
        replies = scripts.call("refund", amount=5), scripts.say("Refunded.")
        self.pack = live.publish(*replies, tools=[scripts.refund(idempotent=True)])

    def work(self, rounds, seconds=60):
        deadline = time.monotonic() + seconds
        for _ in range(rounds):
            if time.monotonic() < deadline:
                self._round(uuid.uuid4().hex)

    def _round(self, word):
        if memory := self._post("/memories", json={"scope": {"userId": self.name}, "content": word}):
            self.memories[memory["id"]] = word
        if session := self._post("/sessions", json={"pack": self.pack, "userId": self.name}):
            if run := self._post(f"/sessions/{session['id']}/runs", json={"input": word}):
                self.runs.append(run)
            if file := self._post(f"/sessions/{session['id']}/artifacts?path=a.txt", content=word * 500):
                self.files[file["id"]] = word * 500

    def _post(self, path, **body):
        answer = self.live.app.post(path, **body)
        self.answers[answer.status_code] += 1
        assert answer.status_code in (201, 503), answer.text
        return answer.json() if answer.is_success else None

    def check(self):
        live = self.live
        until(live.ready, "the installation to recover", 120)
        for memory_id, word in self.memories.items():
            assert ok(self._get(f"/memories/{memory_id}"))["content"] == word
        for file_id, text in self.files.items():
            assert self._get(f"/artifacts/{file_id}/content").text == text
        for run in self.runs:
            assert ok(self._get(f"/runs/{run['id']}?wait=80"))["output"] == "Refunded."
            assert ok(self._get(f"/runs/{run['id']}/chain"))["intact"]
            sent = [each.headers for each in live.shop.received if each.headers["Hypha-Run-Id"] == run["id"]]
            assert len({headers["Idempotency-Key"] for headers in sent}) == 1
        accepted = self.answers[201]
        self._round(uuid.uuid4().hex)
        assert self.answers[201] == accepted + 4

    def _get(self, path):
        """The first request on a connection from before the outage is told to come again."""
        answer = self.live.app.get(path)
        return self.live.app.get(path) if answer.status_code == 503 else answer
