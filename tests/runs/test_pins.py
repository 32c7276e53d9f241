import pytest

from runs import pins

FIRST = {"description": "Refunds.", "input": {"type": "object", "max_amount": 10**20}, "output": None}
SECOND, THIRD = FIRST | {"description": "Refunds twice."}, FIRST | {"output": {"type": "object"}}


def observe(definition, tenant="default", connection="shop"):
    return pins.observe(tenant, connection, "refund", definition)


def drifted(client):
    return client.get("/pins?drifted=true").json()["results"]


def accept(client, pin):
    return client.post(f"/pins/{pin['id']}/acceptance", {"hash": pin["drifted"]["hash"]})


@pytest.fixture
def operator(api):
    assert observe(FIRST) is None
    return api("operator")


def test_the_order_of_keys_is_no_drift(operator):
    assert observe(FIRST | {"input": dict(reversed(FIRST["input"].items()))}) is None
    (pin,) = operator.get("/pins").json()["results"]
    assert (pin["pinned"]["input"], pin["drifted"], pin["acceptedBy"]) == (FIRST["input"], None, None)


def test_a_server_that_changes_back_is_unblocked(operator):
    assert "description changed" in observe(SECOND)
    assert len(drifted(operator)) == 1
    assert (observe(FIRST), drifted(operator)) == (None, [])


def test_only_the_change_that_was_read_is_accepted(operator):
    observe(SECOND)
    (stale,) = drifted(operator)
    assert "output changed" in observe(THIRD)
    assert accept(operator, stale).json()["code"] == "PIN_CHANGED"
    (pin,) = drifted(operator)
    accepted = accept(operator, pin).json()
    assert (accepted["pinned"], accepted["drifted"]) == (pin["drifted"], None)
    assert (accepted["acceptedBy"], accepted["pinnedAt"] > pin["pinnedAt"]) == (operator.principal.actor, True)
    assert accept(operator, pin).status_code == 409
    assert observe(THIRD) is None
    assert observe(FIRST)


def test_each_tenant_and_connection_has_its_own_pin(operator, api):
    assert observe(SECOND, tenant="other") is observe(SECOND, connection="bank") is None
    assert observe(SECOND)
    (pin,) = drifted(operator)
    stranger = api("operator", tenant="other")
    assert (drifted(stranger), accept(stranger, pin).status_code) == ([], 404)
    for client in (api("app"), api("reviewer")):
        assert (client.get("/pins").status_code, accept(client, pin).status_code) == (403, 403)
