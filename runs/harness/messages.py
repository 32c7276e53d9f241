"""What the harness and a model say to each other, in no provider's terms."""

from enum import StrEnum
from typing import Literal

from msgspec import Struct

from hypha_core.jsontext import Json


class Value(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="camel"):
    pass


class Call(Value, frozen=True, kw_only=True):
    tool: str
    # An object. From a model it may also be text, which stays text only when it cannot be parsed.
    arguments: Json


class Usage(Value, frozen=True, kw_only=True):
    input_tokens: int = 0
    output_tokens: int = 0
    # US dollars. None when the price is unknown, which is not the same as free.
    cost: float | None = None


class Reply(Value, frozen=True, kw_only=True):
    text: str = ""
    calls: tuple[Call, ...] = ()
    cut_off: bool = False
    usage: Usage = Usage()
    model: str = ""
    # What only the provider understands and must get back untouched, such as signed thinking blocks.
    carried: Json = None


class Message(Value, frozen=True, kw_only=True):
    role: Literal["user", "assistant", "tool"]
    text: str
    calls: tuple[Call, ...] = ()
    # Ours, since models reuse theirs: one for each of an assistant's calls, or the one that a tool message answers.
    call_ids: tuple[str, ...] = ()
    # For a tool message.
    tool: str = ""
    failed: bool = False
    carried: Json = None


class ToolOffer(Value, frozen=True, kw_only=True):
    name: str
    description: str
    input: dict[str, Json]


class Prompt(Value, frozen=True, kw_only=True):
    instructions: str
    messages: tuple[Message, ...]
    tools: tuple[ToolOffer, ...] = ()


class FaultKind(StrEnum):
    # It answered no, and would again. A tool's refusal is a result, and goes back to the model.
    REFUSED = "refused"
    # It did not take effect, and may work later.
    UNAVAILABLE = "unavailable"
    # It was sent, and nothing says whether it took effect.
    UNKNOWN = "unknown"
    # Bad credentials or configuration: it did not take effect, and only a person can help.
    CONFIGURATION = "configuration"
    CIRCUIT_OPEN = "circuit_open"
    # The prompt does not fit the model's window.
    OVERFLOW = "overflow"


class Fault(Value, frozen=True, kw_only=True):
    kind: FaultKind
    message: str
    retry_after: float = 0
