import re

import pytest

from memory.models import Scope, Upkeep
from tests.world import ok

ME = {"userId": "c_7"}


@pytest.fixture
def write(api):
    app = api("app")
    return lambda content, **fields: ok(app.post("/memories", {"scope": ME, "content": content, **fields}))


def test_versions_relations_and_the_view_as_of_a_time(desk, write):
    paris = write("Lives in Paris", canonicalKey="city", validFrom="2020-01-01T00:00:00Z")
    lyon = write("Lives in Lyon", canonicalKey="city", validFrom="2024-01-01T00:00:00Z")
    me, scope = desk("operator"), f"/memory/scopes/{lyon['scopeHash']}"

    def cities(**query):
        return re.findall(r"Lives in (\w+)", me.text(scope, **query))

    assert cities() == ["Lyon"]
    assert cities(validAt="2022-01-01T00:00:00Z") == cities(knownAt=paris["createdAt"]) == ["Paris"]
    assert cities(history="on") == ["Lyon", "Paris"]
    for record in (paris, lyon):
        assert re.search(
            "Versions.*Paris superseded from 2020.* to 2024.*Lyon active", me.text(f"/memory/{record['id']}")
        )
    assert "Relations supersedes Lives in Paris" in me.text(f"/memory/{lyon['id']}")
    assert re.search("Audit trail.*Superseded by key:app.*Created", me.text(f"/memory/{paris['id']}"))


def test_a_query_shows_scores_and_says_why_a_record_was_left_out(desk, write, api):
    kept, hidden = write("Likes green tea"), write("Takes tea with her heart pills")
    ok(api("reviewer").post(f"/memories/{hidden['id']}/flags", {"sensitive": True}))
    scope = f"/memory/scopes/{kept['scopeHash']}"
    assert re.search(r"green tea.* \d\.\d\d Left out.*sensitive Takes tea", desk("reviewer").text(scope, q="tea"))
    for_operator = desk("operator").text(scope, q="tea")
    assert ("only a reviewer may read" in for_operator, "pills" in for_operator) == (True, False)
    assert desk("operator").get(f"/memory/{hidden['id']}").status_code == 404


def test_upkeep_that_was_given_up_is_counted_and_retried(desk, write):
    write("Likes plums")
    Upkeep.objects.update_or_create(scope=Scope.objects.get(), defaults={"due_at": None, "error": "It broke."})
    me = desk("operator")
    assert "Dead letters 1" in me.text("/overview")
    assert "user c_7 It broke." in me.text("/memory/index")
    me.press("/memory/index/retry-upkeep")
    assert "Dead letters 0" in me.text("/overview")
