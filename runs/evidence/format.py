"""The format of a case: what the world said to a run, and what the run is expected to do with that."""

from typing import Self

import msgspec
from jsonschema import Draft202012Validator
from pydantic import Field, NonNegativeFloat, NonNegativeInt, field_validator, model_validator

from domainpacks.spec import Duration, Part, Schema
from hypha_core.jsontext import Json
from hypha_core.policy import Effect
from runs.adapters.scripted import ScriptedReply
from runs.evidence.trace import Outcome
from runs.harness.events import ApprovalKind
from runs.harness.lifecycle import Phase, Status
from runs.harness.messages import FaultKind, Message

Seconds = Field(0, ge=0, le=86400, description="How long the call took.")
_META = Draft202012Validator(Draft202012Validator.META_SCHEMA, format_checker=Draft202012Validator.FORMAT_CHECKER)


class RecordedFault(Part):
    kind: FaultKind
    message: str = "It failed."
    retry_after: float = Field(0, ge=0, le=86400 * 365)


class RecordedReply(ScriptedReply):
    cut_off: bool = False
    input_tokens: NonNegativeInt = 0
    output_tokens: NonNegativeInt = 0
    cost: NonNegativeFloat | None = Field(
        0, allow_inf_nan=False, description="US dollars; null if the price is unknown."
    )
    model: str = ""
    fault: RecordedFault | None = None
    seconds: float = Seconds


class RecordedResult(Part):
    tool: str
    arguments: dict[str, Json] | None = Field(None, description="Without them, any call of the tool gets this.")
    result: Json = None
    failed: bool = False
    artifact: str | None = None
    fault: RecordedFault | None = None
    seconds: float = Seconds


class Answer(Part):
    """What happens while the run waits. With only `after`, time passes and nobody answers."""

    after: Duration | None = None
    # These narrow the moment that it answers.
    state: str | None = None
    kind: ApprovalKind | None = None
    tool: str | None = None
    arguments: Json = None

    decision: str | None = None
    by: str = "case"
    reason: str = ""
    edited: dict[str, Json] | None = None
    result: Json = None
    signal: str | None = None
    data: Json = None
    transition: str | None = None
    cancel: bool = False

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        deeds = sum(map(bool, (self.decision, self.signal, self.transition, self.cancel)))
        if deeds > 1 or not (deeds or self.after):
            raise ValueError("an answer has one of decision, signal, transition and cancel, or else only `after`")
        return self


class Recording(Part):
    input: Json
    user: str = "case"
    history: list[dict[str, Json]] = []
    replies: list[RecordedReply] = []
    results: list[RecordedResult] = []
    answers: list[Answer] = []

    @field_validator("history")
    @classmethod
    def _holds_messages(cls, history: list[dict[str, Json]]) -> list[dict[str, Json]]:
        try:
            msgspec.convert(history, list[Message])
        except msgspec.ValidationError as error:
            raise ValueError(str(error)) from None
        return history


class ExpectedCall(Part):
    """Only what is given is compared."""

    tool: str
    arguments: Json = None
    policy: Effect | None = None
    outcome: Outcome | None = None


class Judgement(Part):
    that: str = Field(min_length=1, max_length=4000, description="What must be true of the output, in plain words.")
    model: str = "default"


class Expectations(Part):
    status: Status | None = None
    error: str | None = None
    output: Json = None
    contains: list[str] | None = None
    output_schema: Schema | None = Field(None, alias="schema")
    path: list[str] | None = None
    through: list[Phase] | None = None
    calls: list[ExpectedCall] | None = None
    never: list[str] | None = None
    max_cost: NonNegativeFloat | None = None
    max_seconds: Duration | None = None
    judge: list[Judgement] = Field([], max_length=10)

    @field_validator("output_schema")
    @classmethod
    def _is_a_schema(cls, schema: dict[str, Json] | None) -> dict[str, Json] | None:
        if schema is not None and (errors := [each.message for each in _META.iter_errors(schema)]):
            raise ValueError(f"this is not a JSON Schema: {errors[0]}")
        return schema


class Case(Recording):
    name: str = Field("", description="By default the file's name.")
    expect: Expectations

    @field_validator("expect")
    @classmethod
    def _expects_something(cls, expect: Expectations) -> Expectations:
        if not expect.model_dump(exclude_defaults=True):
            raise ValueError("a case that expects nothing could never fail")
        return expect
