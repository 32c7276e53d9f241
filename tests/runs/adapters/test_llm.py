"""The real SDKs against servers on loopback that speak each provider's format."""

import json
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest
from pydantic import ValidationError

from hypha_core import jsontext
from hypha_core.faults import explain
from hypha_infra.deployment import SECRETS
from runs.adapters.base import ModelRequest
from runs.adapters.llm import AnthropicModel, CompatibleModel, GoogleModel, OpenAIModel
from runs.harness.messages import Call, Message, Prompt, ToolOffer
from tests.installation import until
from tests.runs.adapters import wire
from tests.runs.adapters.loopback import answer, fault, hang_up, wait_for_the_client_to_leave
from tests.runs.adapters.wire import SIGNATURE, THOUGHT, stream
from tests.scripts import tool

# The mocks speak as models that the libraries know, whether or not their makers still serve them.
pytestmark = pytest.mark.filterwarnings("ignore:.*is deprecated")

PROVIDERS = {
    "openai-compatible": (CompatibleModel, "qwen3", wire.chat),
    "openai": (OpenAIModel, "gpt-5", wire.responses),
    "anthropic": (AnthropicModel, "claude-sonnet-4-5", wire.anthropic),
    "google": (GoogleModel, "gemini-2.5-pro", wire.gemini),
}
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer", "minimum": 1}}}
ORDER = json.loads(wire.ARGUMENTS)
ASKED = Message(role="user", text="Refund it")
HISTORY = (
    ASKED,
    Message(
        role="assistant",
        text="On it.",
        calls=(Call(tool="refund", arguments=ORDER), Call(tool="refund", arguments={})),
        call_ids=("aaaaaaaa1", "aaaaaaaa2"),
    ),
    Message(role="tool", text="", tool="refund", call_ids=("aaaaaaaa1",)),
    Message(role="tool", text="No order", tool="refund", call_ids=("aaaaaaaa2",), failed=True),
)


@pytest.fixture
def make(server, monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI"):
        monkeypatch.setenv(f"{name}_API_KEY", f"the-long-enough-key-of-{name}")

    def model(provider, **options):
        kind, name, speak = PROVIDERS[provider]
        server.answer = stream(speak("OK"))
        return kind(**{"model": name, "base_url": server.url, **options})

    return model


@pytest.fixture(params=PROVIDERS)
def model(request, make):
    return make(request.param)


@pytest.fixture
def speak(model):
    return PROVIDERS[model.provider][2]


def start(model, messages=(ASKED,), show=lambda text: None):
    tools = (ToolOffer(name="refund", description="Refund an order.", input=SCHEMA),)
    return model.start(ModelRequest(Prompt(instructions="Be kind.", messages=tuple(messages), tools=tools), 1, show))


def ask(model, *arguments, **options):
    return start(model, *arguments, **options).result(60)


def after(reply):
    """The history that follows a reply, once it has been stored and read again."""
    ids = tuple(f"aaaaaaaa{n}" for n in range(len(reply.calls)))
    carried = jsontext.loads(jsontext.dumps(reply.carried))
    said = Message(role="assistant", text=reply.text, calls=reply.calls, call_ids=ids, carried=carried)
    return [ASKED, said, *(Message(role="tool", text="done", tool="refund", call_ids=(one,)) for one in ids)]


def test_text_streams_and_calls_arrive_beside_it(model, speak, server):
    server.answer, shown = stream(speak("On it, 安.", calls=2)), []
    reply = ask(model, show=shown.append)
    assert (shown, reply.text, reply.cut_off, reply.carried) == (["On i", "t, 安."], "On it, 安.", False, None)
    arguments = [json.loads(jsontext.as_text(call.arguments)) for call in reply.calls]
    assert ([call.tool for call in reply.calls], arguments) == (["refund"] * 2, [ORDER] * 2)
    assert (reply.model, reply.usage.input_tokens, reply.usage.output_tokens) == (model.model, 1000, 100)


def test_history_reaches_a_compatible_server_unchanged(make, server):
    ask(
        make("openai-compatible", temperature=0, top_p=0.5, seed=7, max_output_tokens=9, extra_body={"top_k": 3}),
        HISTORY,
    )
    sent = server.received[0].json
    calls = [
        {"id": f"aaaaaaaa{n}", "type": "function", "function": {"name": "refund", "arguments": arguments}}
        for n, arguments in [(1, jsontext.dumps(ORDER)), (2, "{}")]
    ]
    assert sent["messages"] == [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "Refund it"},
        {"role": "assistant", "content": "On it.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "aaaaaaaa1", "content": ""},
        {"role": "tool", "tool_call_id": "aaaaaaaa2", "content": '{"error":"No order"}'},
    ]
    assert sent["tools"][0]["function"] == {"name": "refund", "description": "Refund an order.", "parameters": SCHEMA}
    assert [sent[name] for name in ("temperature", "top_p", "seed", "top_k", "max_tokens")] == [0, 0.5, 7, 3, 9]


def test_a_reasoning_model_behind_a_gateway_gets_its_own_name_for_the_limit(make, server):
    model = make("openai-compatible", model="gpt-5", max_output_tokens=9, context_window=99)
    assert (model.prompt_budget(), ask(model).text) == (90, "OK")
    assert (server.received[0].json["max_completion_tokens"], "max_tokens" in server.received[0].json) == (9, False)


def test_history_reaches_openai_which_is_told_to_store_nothing(make, server):
    ask(make("openai", max_output_tokens=500, thinking="low"), HISTORY)
    sent = server.received[0].json
    assert (sent["instructions"], sent["store"], sent["max_output_tokens"]) == ("Be kind.", False, 500)
    assert sent["reasoning"]["effort"] == "low"
    assert [
        (item.get("call_id"), item.get("content", item.get("arguments", item.get("output")))) for item in sent["input"]
    ] == [
        (None, "Refund it"),
        (None, "On it."),
        ("aaaaaaaa1", jsontext.dumps(ORDER)),
        ("aaaaaaaa2", "{}"),
        ("aaaaaaaa1", ""),
        ("aaaaaaaa2", '{"error":"No order"}'),
    ]
    assert (sent["tools"][0]["parameters"], sent["tools"][0]["strict"]) == (SCHEMA, False)


def test_history_reaches_anthropic_with_errors_marked(make, server):
    ask(make("anthropic"), HISTORY)
    sent = server.received[0].json
    _, said, results = (message["content"] for message in sent["messages"])
    assert said[:2] == [
        {"type": "text", "text": "On it."},
        {"type": "tool_use", "id": "aaaaaaaa1", "name": "refund", "input": ORDER},
    ]
    assert [(result["tool_use_id"], result["is_error"]) for result in results] == [
        ("aaaaaaaa1", False),
        ("aaaaaaaa2", True),
    ]
    # Anthropic refuses a text block that is empty.
    assert '"text": ""' not in json.dumps(results)
    assert "No order" in json.dumps(results[1])
    assert sent["tools"][0]["input_schema"] == SCHEMA


def test_history_reaches_google_with_errors_marked(make, server):
    ask(make("google"), HISTORY)
    _, said, results = (content["parts"] for content in server.received[0].json["contents"])
    assert (said[0], said[1]["functionCall"]["args"]) == ({"text": "On it."}, ORDER)
    assert [part["functionResponse"]["response"] for part in results] == [{"return_value": ""}, {"error": "No order"}]


@pytest.mark.parametrize("arguments", ['{"order": ', [1], None])
def test_unusable_arguments_and_an_empty_reply_can_be_sent_back(model, server, arguments):
    call = Message(role="assistant", text="", calls=(Call(tool="refund", arguments=arguments),), call_ids=("a" * 9,))
    refusal = Message(role="tool", text="Not an object", tool="refund", call_ids=("a" * 9,), failed=True)
    assert ask(model, [ASKED, call, refusal, Message(role="assistant", text=""), ASKED]).text == "OK"
    assert b"Not an object" in server.received[0].body


def test_thinking_goes_back_as_it_came_and_is_never_shown(model, speak, server):
    server.answer, shown = stream(speak("On it.", calls=2, thinking=True)), []
    reply = ask(model, show=shown.append)
    assert "".join(shown) == reply.text == "On it."
    assert not any(word in jsontext.dumps(reply.carried) for word in ("On it", "order"))
    ask(model, after(reply))
    sent = server.received[1].json
    match model.provider:
        case "openai-compatible":
            assert (sent["messages"][2]["reasoning_content"], sent["messages"][2]["content"]) == (THOUGHT, "On it.")
        case "openai":
            assert sent["input"][1] == {
                "type": "reasoning",
                "id": "rs_1",
                "summary": [],
                "encrypted_content": SIGNATURE,
            }
            assert [item["id"] for item in sent["input"][2:5]] == ["msg_1", "fc_0", "fc_1"]
        case "anthropic":
            assert sent["messages"][1]["content"][:3] == [
                {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE},
                {"type": "redacted_thinking", "data": "opaque"},
                {"type": "text", "text": "On it."},
            ]
        case "google":
            assert [part.get("thoughtSignature") for part in sent["contents"][1]["parts"]] == [None, SIGNATURE, None]


@pytest.mark.parametrize(("provider", "options"), [("openai", {}), ("anthropic", {"model": "claude-opus-4-5"})])
def test_another_model_is_not_sent_what_was_carried(make, server, provider, options):
    first = make("anthropic")
    server.answer = stream(wire.anthropic("On it.", calls=1, thinking=True))
    reply = ask(first)
    assert SIGNATURE in jsontext.dumps(reply.carried)
    ask(make(provider, **options), after(reply))
    sent = server.received[1].body.decode()
    assert ("On it." in sent, SIGNATURE in sent, THOUGHT in sent) == (True, False, False)


def test_a_thinking_block_bound_to_other_instructions_is_dropped_by_anthropic(make, server):
    model = make("anthropic", model="claude-sonnet-5-5")
    server.answer = stream(wire.anthropic("On it.", calls=1, thinking=True))
    history = after(ask(model))
    stale = answer(anthropic_error("invalid_request_error", "The block is bound to a different conversation."), 400)
    answers = iter([stale, stream(wire.anthropic("Done."))])
    server.answer = lambda handler: next(answers)(handler)
    with pytest.warns(Warning, match="replayed thinking block"):
        assert ask(model, history).text == "Done."
    assert [b"drop_block" in request.body for request in server.received] == [False, False, True]


def test_a_signed_block_outlasts_the_wait_for_an_approval(make, server, world):
    world.deploy(models={"default": make("anthropic")})
    world.publish(tools=[tool("refund", "irreversible")], policy=[])
    server.answer = stream(wire.anthropic("On it.", calls=1, thinking=True))
    run = world.say("Refund it")
    assert run["approvals"][0]["arguments"] == ORDER
    server.answer = stream(wire.anthropic("Done."))
    run = world.answer(run, "approve")
    assert (run["output"], run["usage"]["cost"]) == ("Done.", pytest.approx(2 * (1000 * 3 + 100 * 15) / 1e6))
    first = server.received[1].json["messages"][1]["content"][0]
    assert first == {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE}


def test_reasoning_in_tags_is_neither_text_nor_carried(make, server):
    model = make("openai-compatible")
    server.answer = stream(wire.chat("<think>Hmm, well.</think>Yes."))
    reply = ask(model)
    assert (reply.text, reply.carried) == ("Yes.", None)


def test_how_a_reply_ends_is_reported(model, speak, server):
    server.answer = stream(speak("Half a sen", end="length"))
    assert (ask(model).text, ask(model).cut_off) == ("Half a sen", True)
    server.answer = stream(speak("", thinking=True, end="length"))
    assert (ask(model).text, ask(model).cut_off) == ("", True)
    server.answer = stream(speak(""))
    assert (ask(model).text, ask(model).cut_off) == ("", False)
    server.answer = stream(speak("Well", end="filter"))
    assert fault(start, model).kind == "refused"


def test_a_stream_that_breaks_off_is_never_a_reply(model, speak, server):
    events = speak("On it.", calls=1)
    last = -2 if model.provider in ("anthropic", "openai-compatible") else -1
    for broken in [
        *(stream(events[:at]) for at in range(len(events) + last + 1)),
        stream(events[:3], short_by=9),
        hang_up,
    ]:
        server.answer, server.received = broken, []
        assert (fault(start, model).kind, len(server.received)) == ("unavailable", 1)


def openai_error(message, code=None, kind="invalid_request_error"):
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def anthropic_error(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def google_error(code, status, message, *details):
    return {"error": {"code": code, "status": status, "message": message, "details": list(details)}}


BAD_KEY = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
TOO_MANY_FOR_GEMINI = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
TOO_MANY_FOR_VLLM = "This model's maximum context length is 8192 tokens. However, you requested 9000 tokens."
TOO_MANY_FOR_LLAMA_CPP = "the request exceeds the available context size, try increasing it"
NO_CREDIT = "Your credit balance is too low to access the Anthropic API. Please go to Plans & Billing."


@pytest.mark.parametrize(
    ("provider", "status", "body", "kind"),
    [
        ("openai", 429, openai_error("You exceeded your current quota", "insufficient_quota"), "configuration"),
        ("openai", 400, openai_error("Your input exceeds the context window", "context_length_exceeded"), "overflow"),
        ("openai", 400, openai_error("The requested model does not exist.", "model_not_found"), "configuration"),
        ("openai-compatible", 400, openai_error(TOO_MANY_FOR_VLLM, 400, "BadRequestError"), "overflow"),
        ("openai-compatible", 400, openai_error(TOO_MANY_FOR_LLAMA_CPP, 400, "exceed_context_size_error"), "overflow"),
        (
            "anthropic",
            400,
            anthropic_error("invalid_request_error", "prompt is too long: 9 tokens > 8 maximum"),
            "overflow",
        ),
        ("anthropic", 400, anthropic_error("invalid_request_error", NO_CREDIT), "configuration"),
        ("anthropic", 413, anthropic_error("request_too_large", "Request exceeds the maximum size"), "overflow"),
        ("anthropic", 529, anthropic_error("overloaded_error", "Overloaded"), "unavailable"),
        ("google", 400, google_error(400, "INVALID_ARGUMENT", TOO_MANY_FOR_GEMINI), "overflow"),
        ("google", 400, google_error(400, "INVALID_ARGUMENT", "API key not valid.", BAD_KEY), "configuration"),
    ],
)
def test_each_providers_own_errors_are_understood(make, server, provider, status, body, kind):
    model = make(provider)
    server.answer = answer(body, status)
    failed = fault(start, model)
    assert (failed.kind, failed.message) == (kind, f"The model answered HTTP {status}: {body['error']['message']}")


def test_a_status_decides_and_nothing_is_sent_twice(model, server):
    kinds = {
        "refused": [400, 422],
        "configuration": [307, 401, 402, 403, 404],
        "unavailable": [408, 429, 500, 502, 503, 504],
    }
    for kind, statuses in kinds.items():
        for status in statuses:
            server.answer, server.received = answer("<h1>No</h1>", status, {"Location": f"{server.url}/other"}), []
            assert (status, fault(start, model).kind, len(server.received)) == (status, kind, 1)


def test_retry_after_is_read_in_each_form(model, server):
    date = formatdate(time.time() + 600, usegmt=True)
    for headers, seconds in [
        ({"Retry-After": "7"}, 7),
        ({"retry-after-ms": "1500"}, 1.5),
        ({"Retry-After": date}, 600),
    ]:
        server.answer = answer(openai_error("Slow down"), 429, headers)
        assert fault(start, model).retry_after == pytest.approx(seconds, rel=0.1)


def test_google_says_when_to_retry_in_its_body(make, server):
    model, wait = make("google"), {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34s"}
    server.answer = answer(google_error(429, "RESOURCE_EXHAUSTED", "Slow down", wait), 429)
    assert (fault(start, model).kind, fault(start, model).retry_after) == ("unavailable", 34)


@pytest.mark.parametrize(
    ("provider", "events", "kind"),
    [
        ("anthropic", [*wire.anthropic("Hi")[:4], anthropic_error("overloaded_error", "Overloaded")], "unavailable"),
        ("openai-compatible", [*wire.chat("Hi")[:2], openai_error("Broke", None, "server_error")], "unavailable"),
        (
            "openai",
            [wire.responses()[0], {"type": "error", "code": "context_length_exceeded", "message": "No"}],
            "overflow",
        ),
        ("google", [{"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}], "refused"),
        ("google", wire.gemini(end="MALFORMED_FUNCTION_CALL"), "unavailable"),
    ],
)
def test_an_error_inside_a_stream_is_understood(make, server, provider, events, kind):
    model = make(provider)
    server.answer = stream(events)
    assert fault(start, model).kind == kind


def test_a_server_that_is_down_is_unavailable(model, make, closed_url):
    assert fault(start, make(model.provider, base_url=closed_url)).kind == "unavailable"


def test_cancelling_closes_the_stream(model, speak, server):
    left, shown = threading.Event(), []
    server.answer = stream(
        speak("On it.", calls=1)[:-3], short_by=9, then=lambda h: (wait_for_the_client_to_leave(h), left.set())
    )
    future = start(model, show=shown.append)
    until(lambda: shown, "the first words")
    future.cancel()
    assert left.wait(30)


def test_two_hundred_calls_are_in_flight_at_once(make, server):
    model, everyone = make("openai-compatible"), threading.Barrier(200, timeout=60)
    server.answer = lambda handler: (everyone.wait(), stream(wire.chat("OK"))(handler))
    assert [future.result(90).text for future in [start(model) for _ in range(200)]] == ["OK"] * 200


def test_cost_counts_cached_tokens_at_their_own_price(model, make, speak, server):
    priced = make(model.provider, prices={"input": 2, "output": 10, "cache_read": 0.5})
    server.answer = stream(speak("OK", cached=800))
    assert ask(priced).usage.cost == pytest.approx((200 * 2 + 800 * 0.5 + 100 * 10) / 1e6)


def test_the_prompt_cache_is_opt_in_and_priced_from_the_list(make, server):
    ask(make("anthropic"))
    cached = make("anthropic", prompt_cache=True)
    priced = make("anthropic", prices={"input": 1, "output": 0, "cache_write": 2})
    server.answer = stream(wire.anthropic("OK", cached=600, written=300))
    assert ask(cached).usage.cost == pytest.approx((100 * 3 + 600 * 0.3 + 300 * 3.75 + 100 * 15) / 1e6)
    assert [b"cache_control" in request.body for request in server.received] == [False, True]
    assert ask(priced).usage.cost == pytest.approx((700 + 300 * 2) / 1e6)


def test_an_unknown_price_is_not_zero(make, server):
    assert ask(make("openai")).usage.cost > 0
    assert ask(make("openai", model="not-listed")).usage.cost is None
    assert ask(make("openai-compatible", model="gpt-4o")).usage.cost is None
    priced = make("openai-compatible", prices={"input": 1, "output": 1})
    server.answer = stream(wire.chat("No usage")[:-1])
    assert ask(priced).usage.cost is None


def test_the_budget_leaves_room_for_the_reply(make):
    assert make("openai-compatible").prompt_budget() is None
    assert make("openai-compatible", context_window=8000).prompt_budget() == 6000
    assert make("openai-compatible", context_window=8000, max_output_tokens=500).prompt_budget() == 7500
    assert make("openai", model="gpt-4o").prompt_budget() == 128_000 - 16_384


def test_each_server_gets_its_own_key_only(model, server, monkeypatch):
    for name in ("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, "the-long-enough-key-of-OPENAI")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Gateway: the-long-enough-key-of-OPENAI")
    assert model.check().result(60) == f"{model.model} answers."
    sent = {
        name
        for name in ("OPENAI", "ANTHROPIC", "GEMINI")
        if f"the-long-enough-key-of-{name}" in str(server.received[0].headers)
    }
    own = {"openai": {"OPENAI"}, "anthropic": {"ANTHROPIC"}, "google": {"GEMINI"}}.get(model.provider, set())
    assert sent == own
    assert {f"the-long-enough-key-of-{name}" for name in own} <= SECRETS


def test_a_compatible_server_gets_the_key_that_is_named_and_cannot_echo_it(make, server):
    model = make("openai-compatible", api_key_env="OPENAI_API_KEY")
    server.answer = answer(openai_error("Incorrect key: the-long-enough-key-of-OPENAI"), 401)
    assert fault(model.check).message == "The model answered HTTP 401: Incorrect key: [redacted]"
    assert server.received[0].headers["Authorization"] == "Bearer the-long-enough-key-of-OPENAI"


def test_loopback_is_reached_without_the_proxy(model, monkeypatch, closed_url):
    monkeypatch.setenv("http_proxy", closed_url)
    assert ask(model).text == "OK"


@pytest.mark.parametrize(
    ("kind", "options", "sentence"),
    [
        (OpenAIModel, {}, "the environment variable OPENAI_API_KEY is not set."),
        (GoogleModel, {}, "the environment variable GOOGLE_API_KEY is not set."),
        (AnthropicModel, {"api_key_env": "NO_KEY"}, "api_key_env: the environment variable NO_KEY is not set."),
        (CompatibleModel, {}, "base_url is required, such as http://127.0.0.1:11434/v1 for Ollama."),
        (
            CompatibleModel,
            {"base_url": "localhost:1"},
            "base_url: an address starts with http:// or https:// and names a host.",
        ),
    ],
)
def test_a_bad_table_gets_one_sentence(kind, options, sentence):
    with pytest.raises(ValidationError) as raised:
        kind(model="m", **options)
    assert explain(raised.value) == sentence


def test_reading_the_configuration_imports_nothing_slow():
    code = "import sys, runs.adapters.llm, runs.adapters.http; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "runs.adapters.llm" in loaded
    assert not loaded & {"pydantic_ai", "openai", "aiohttp", "mcp", "genai_prices", "django.db.models"}
