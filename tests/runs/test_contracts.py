import pytest

from tests.scripts import AMOUNT, call, say


def test_json_input_is_validated_ruled_and_rendered_as_text(world):
    schema = {**AMOUNT, "properties": {**AMOUNT["properties"], "note": {"type": "string"}}}
    requires = [{"that": "input.amount > 0", "message": "The amount must be positive."}]
    world.publish(
        input=schema, requires=requires, agent={"prompt": "{{ user.id }} wants {{ input.amount }}: {{ input.note }}"}
    )

    def refusal(input):
        return world.app.post(f"/sessions/{world.session}/runs", {"input": input}).json()["detail"]

    assert refusal({"amount": "5"}) == "input: amount: '5' is not of type 'number'"
    assert refusal({"amount": -1}) == "The amount must be positive."
    assert "note" in refusal({"amount": 1})
    world.say({"amount": 5, "note": "{{ 7 * 7 }}"}, say("Done"))
    assert world.model.requests[0].prompt.messages[0].text == "c_7 wants 5: {{ 7 * 7 }}"


@pytest.mark.parametrize(
    "answer", ['Here:\n```json\n{"amount": 5}\n```', '<think>{"amount": 1}</think>\n{"amount": 5}']
)
def test_output_that_is_fenced_or_follows_reasoning_is_read(world, answer):
    world.publish(output=AMOUNT)
    assert world.say("Hi", say(answer))["output"] == {"amount": 5}
    assert '"required":["amount"]' in world.model.requests[0].prompt.instructions


def test_output_is_repaired_until_it_meets_its_schema_and_rules(world, shop):
    shop.answer("lookup", {"total": 40})
    world.publish(
        output=AMOUNT, ensures=[{"that": "output.amount <= results.lookup.total", "message": "Over the total"}]
    )
    run = world.say("Hi", call("lookup"), say('{"amount": 4'), say("{}"), say('{"amount": 41}'), say('{"amount": 40}'))
    faults = [checked.get("faults", [""])[0][:24] for checked in world.events(run, "output.checked")]
    assert faults == ["it is not one JSON value", "'amount' is a required p", "Over the total", ""]
    assert run["output"] == {"amount": 40}


def test_an_end_user_never_sees_an_answer_that_was_sent_back(world, api, monkeypatch):
    sent = []
    monkeypatch.setattr("hypha_infra.nudges.tell", lambda topic, message, **_: sent.append(message))
    world.publish()
    world.say("Hi", say("Streamed"))
    world.publish(version="2", ensures=[{"that": '!output.contains("margin")', "message": "Internal"}])
    run = world.say("Hi", say("Our margin is 40"), say("Hello"))
    seen = api("user", user_id="c_7").get(f"/runs/{run['id']}/events").text
    assert ["margin" in text for text in (str(world.events(run)), seen, str(sent))] == [True, False, False]
    assert ("Hello" in seen, "Streamed" in str(sent)) == (True, True)
