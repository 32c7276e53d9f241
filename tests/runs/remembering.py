"""A world whose agent remembers, with a stand-in for the model that extracts."""

import json

import pytest

from memory import indexing
from tests.memory.store import Store
from tests.scripts import say

ME = {"userId": "c_7"}


def facts(*proposed):
    return say(json.dumps({"facts": proposed}))


def fact(content, quote, **fields):
    return {"content": content, "quote": quote, **fields}


class Mind(Store):
    def __init__(self, api, world):
        super().__init__(api)
        self.world = world
        self.extractor = world.add_model("extraction")

    def hear(self, message, *proposed, answer="Noted."):
        """One turn in a new session, and its extraction."""
        self.extractor.replies.append(facts(*proposed))
        run = self.world.say(message, say(answer), session=self.world.open())
        self.world.work()
        indexing.drain()
        return run

    def recalled(self, message, **options):
        """The memories in the prompt of a new session's first turn."""
        self.extractor.replies.append(facts())
        self.world.say(message, say("Hello."), **{"session": self.world.open(), **options})
        self.world.work()
        return shown_in(self.world.model.requests[-1].prompt.instructions)

    def everything(self):
        return self.reviewer.get("/memories?userId=c_7&includeWithheld=true").json()["results"][::-1]


def shown_in(text):
    block = text.partition("<memories>\n")[2].partition("\n</memories>")[0]
    return [json.loads(line) for line in block.split("\n")[1:]]


def contents(lines):
    return [line["content"] for line in lines]


@pytest.fixture
def mind(api, world):
    world.publish(memory={})
    return Mind(api, world)
