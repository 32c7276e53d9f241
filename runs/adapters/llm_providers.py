"""Each provider's SDK, set never to retry, so that every attempt is an Event. Only the one in use is imported."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import httpx2
from pydantic_ai.models import Model

from runs.adapters.llm import ApiModel

_COMPATIBLE_HEADERS = {"accept", "accept-encoding", "content-length", "content-type", "host", "user-agent"}


def _compatible(table: ApiModel, http: httpx2.AsyncClient) -> Model[Any]:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings
    from pydantic_ai.profiles.openai import OpenAIModelProfile
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    provider = OpenAICompatibleProvider(
        table.provider, base_url=table.address, api_key=table.api_key(), http_client=http
    )
    provider.client.max_retries = 0
    http.event_hooks["request"].append(partial(_own_headers_only, table.api_key()))
    _send_as_given(provider.client.chat.completions, "messages")
    profile = OpenAIModelProfile(
        # Without a finish reason, a stream that was cut would pass for a whole reply.
        openai_chat_streaming_requires_finish_reason=True,
        # Ollama reads only `max_tokens`, which OpenAI's reasoning models refuse, behind a gateway too.
        openai_chat_supports_max_completion_tokens=bool(re.match(r"(openai/)?(gpt-[5-9]|o\d)", table.model)),
    )
    extra_body = getattr(table, "extra_body", None)
    settings = OpenAIChatModelSettings(extra_body=extra_body) if extra_body else None
    return OpenAIChatModel(table.model, provider=provider, profile=profile, settings=settings)


def _openai(table: ApiModel, http: httpx2.AsyncClient) -> Model[Any]:
    from pydantic_ai.models.openai import OpenAIResponsesModel, OpenAIResponsesModelSettings
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=table.address, api_key=table.api_key(), http_client=http)
    provider.client.max_retries = 0
    _send_as_given(provider.client.responses, "input")
    # The Responses API keeps conversations unless told not to, and an erasure could not reach them there.
    settings = OpenAIResponsesModelSettings(openai_store=False)
    return OpenAIResponsesModel(table.model, provider=provider, settings=settings)


async def _own_headers_only(key: str | None, request: httpx2.Request) -> None:
    """The SDK adds the account and the headers that the environment names for OpenAI itself."""
    for name in set(request.headers) - _COMPATIBLE_HEADERS:
        del request.headers[name]
    if key:
        request.headers["Authorization"] = f"Bearer {key}"


def _send_as_given(resource: Any, history: str) -> None:
    """The SDK walks each message and tool by its type hints and changes nothing, for a third of a call's CPU time."""
    create = resource.create

    def quicker(*, extra_body: dict[str, Any] | None = None, **arguments: Any) -> Any:
        large = {name: arguments[name] for name in (history, "tools") if isinstance(arguments.get(name), list)}
        return create(**arguments | dict.fromkeys(large, ()), extra_body=large | (extra_body or {}))

    resource.create = quicker


def _anthropic(table: ApiModel, http: httpx2.AsyncClient) -> Model[Any]:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    client = AsyncAnthropic(base_url=table.address, api_key=table.api_key(), http_client=http, max_retries=0)
    client.beta.messages  # noqa: B018  The SDK imports on first use, which must not be on the shared loop.
    return AnthropicModel(table.model, provider=AnthropicProvider(anthropic_client=client))


def _google(table: ApiModel, http: httpx2.AsyncClient) -> Model[Any]:
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    once = HttpRetryOptions(attempts=1)
    provider = GoogleProvider(base_url=table.address, api_key=table.api_key(), http_client=http, retry_options=once)
    return GoogleModel(table.model, provider=provider)


BUILDERS: dict[str, Callable[[ApiModel, httpx2.AsyncClient], Model[Any]]] = {
    "openai-compatible": _compatible,
    "openai": _openai,
    "anthropic": _anthropic,
    "google": _google,
}
