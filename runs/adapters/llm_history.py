"""Our messages as pydantic-ai's, and what a reply must carry to be sent back as it came.

`carried` is `{"by": "provider:model", "parts": [...]}`: the reply's parts in order. Thinking is whole. Text is only a
length and a call only a place, each with the ids and signatures that the provider attached.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from hypha_core import jsontext
from hypha_core.jsontext import Json
from runs.harness.messages import Message

# Chat Completions servers name the field that held their reasoning, and some want it back beside the calls.
_REASONING_FIELDS = ("reasoning", "reasoning_content")


def history(messages: Sequence[Message], provider: str, model: str) -> list[ModelMessage]:
    converted: list[ModelMessage] = []
    for from_model, group in groupby(messages, lambda message: message.role == "assistant"):
        if from_model:
            converted += [_response(message, provider, model) for message in group]
        else:
            converted.append(ModelRequest([_request_part(message, provider) for message in group]))
    return converted


def _request_part(message: Message, provider: str) -> UserPromptPart | ToolReturnPart:
    if message.role == "user":
        return UserPromptPart(message.text)
    # Anthropic refuses an empty text block. No blocks are sent to it as an empty result.
    content: str | list[str] = [] if provider == "anthropic" and not message.text else message.text
    return ToolReturnPart(message.tool, content, message.call_ids[0], outcome="failed" if message.failed else "success")


def _response(message: Message, provider: str, model: str) -> ModelResponse:
    calls = [
        ToolCallPart(call.tool, call.arguments if isinstance(call.arguments, dict) else _text(call.arguments), call_id)
        for call, call_id in zip(message.calls, message.call_ids, strict=True)
    ]
    if not _fits(message, f"{provider}:{model}"):
        return ModelResponse([TextPart(message.text), *calls] if message.text else calls)
    parts = list(_restored(message.carried["parts"], message.text, calls, provider))
    return ModelResponse(parts, provider_name=provider, model_name=model)


def _text(arguments: Json) -> str:
    return "" if arguments is None else jsontext.as_text(arguments)


def _fits(message: Message, author: str) -> bool:
    """Whether this model left what is carried, and the message still has the shape that it describes."""
    if not isinstance(message.carried, dict) or message.carried.get("by") != author:
        return False
    kinds = [entry["kind"] for entry in message.carried["parts"]]
    return kinds.count("tool-call") == len(message.calls) and ("text" in kinds or not message.text)


def _restored(entries: list[Json], text: str, calls: list[ToolCallPart], provider: str) -> Iterator[ModelResponsePart]:
    texts_left = sum(entry["kind"] == "text" for entry in entries)
    part: ThinkingPart | TextPart | ToolCallPart
    for entry in entries:
        if entry["kind"] == "thinking":
            part = ThinkingPart(entry.get("content", ""), signature=entry.get("signature"))
        elif entry["kind"] == "text":
            # The last takes the rest, since masking may have changed the length.
            texts_left -= 1
            length = entry.get("length", 0) if texts_left else len(text)
            part, text = TextPart(text[:length]), text[length:]
        else:
            part = calls.pop(0)
        part.id, part.provider_details, part.provider_name = entry.get("id"), entry.get("details"), provider
        yield part


def carried(response: ModelResponse, provider: str, model: str) -> Json:
    calling = bool(response.tool_calls)
    parts = [
        part
        for part in response.parts
        if isinstance(part, TextPart | ToolCallPart) or (isinstance(part, ThinkingPart) and _is_wanted(part, calling))
    ]
    if not any(isinstance(part, ThinkingPart) or part.provider_details for part in parts):
        return None
    return {"by": f"{provider}:{model}", "parts": [_entry(part) for part in parts]}


def _is_wanted(thinking: ThinkingPart, calling: bool) -> bool:
    return bool(thinking.signature or thinking.provider_details or (calling and thinking.id in _REASONING_FIELDS))


def _entry(part: ThinkingPart | TextPart | ToolCallPart) -> Json:
    entry: dict[str, Json] = {"kind": part.part_kind, "id": part.id, "details": part.provider_details}
    if isinstance(part, ThinkingPart):
        entry |= {"content": part.content, "signature": part.signature}
    elif isinstance(part, TextPart):
        entry["length"] = len(part.content)
    return {name: value for name, value in entry.items() if value}
