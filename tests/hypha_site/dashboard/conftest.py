import html
import re

import pytest
from django.test import Client
from django.utils.html import strip_tags

from access.models import Person


class Desk(Client):
    """A signed-in person, reading pages as text and pressing buttons as htmx does."""

    def text(self, path, **query):
        response = self.get(path, query or None)
        assert response.status_code == 200, response.content
        return words(response)

    def press(self, path, **fields):
        response = self.post(path, fields, headers={"HX-Request": "true"})
        assert response.status_code == 200, response.content
        return response.get("HX-Redirect") or words(response)


def words(response):
    return html.unescape(re.sub(r"\s+", " ", strip_tags(response.content.decode().replace("<", " <")))).strip()


@pytest.fixture
def desk(db):
    def sit(role="owner", tenant="default"):
        client = Desk()
        client.person, _ = Person.objects.get_or_create(username=f"{tenant}-{role}", tenant=tenant, roles=[role])
        client.force_login(client.person)
        return client

    return sit
