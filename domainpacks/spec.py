"""The format of a Domain Pack. Descriptions here become the JSON Schema that editors show."""

import re
from enum import StrEnum
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveFloat, PositiveInt
from pydantic.alias_generators import to_camel

from hypha_core.expressions import MAX_LENGTH
from hypha_core.jsontext import dumps
from hypha_core.policy import Effect

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: Any) -> Any:
    match = isinstance(value, str) and re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", value)
    if isinstance(value, str) and not match:
        raise ValueError("a duration is seconds, or a number with s, m, h or d, such as 90s or 3d")
    return float(match[1]) * _SECONDS[match[2]] if match else value


def _literal(value: Any) -> Any:
    """YAML reads `when: true` and `amount: 5` as values, and CEL spells them as JSON does."""
    return dumps(value) if isinstance(value, int | float) else value


Duration = Annotated[float, Field(gt=0, le=3650 * 86400), BeforeValidator(_seconds, json_schema_input_type=float | str)]
Identifier = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")]
Expression = Annotated[
    str,
    Field(min_length=1, max_length=MAX_LENGTH, description="A CEL expression."),
    BeforeValidator(_literal, json_schema_input_type=str | float | bool),
]
Template = Annotated[str, Field(description="A Jinja template, rendered in a sandbox.")]
Schema = Annotated[dict[str, Any], Field(description="A JSON Schema.")]
ScopeName = Literal["session", "user", "workspace", "tenant", "shared"]
WritableType = Literal["semantic", "preference", "episodic", "procedural", "reflection", "custom"]
PersonRole = Literal["owner", "operator", "reviewer"]


class Part(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid", frozen=True, serialize_by_alias=True)


class SideEffect(StrEnum):
    NONE = "none"
    READ = "read"
    WRITE = "write"
    EXTERNAL_EFFECT = "external_effect"
    IRREVERSIBLE = "irreversible"


class Limits(Part):
    steps: PositiveInt = Field(30, description="Model calls in one run.")
    tool_calls: PositiveInt | None = None
    tokens: PositiveInt | None = Field(None, description="Input and output tokens in one run.")
    cost: PositiveFloat | None = Field(None, description="US dollars in one run.")
    time: Duration = Field(3600, description="Working time; waiting for a person, signal or sleep does not count.")
    repeats: int = Field(8, ge=2, le=32, description="Identical calls with identical results.")
    repairs: int = Field(3, ge=0, description="Unusable replies in a row that go back to the model.")
    retries: int = Field(4, ge=0, description="Retries of one call before a person is asked.")
    result_chars: int = Field(24_000, ge=200, description="A longer tool result is stored and cut.")


class Agent(Part):
    model: str = Field("default", description="A model alias of the deployment.")
    fallback: str | None = Field(None, description="The alias that takes over when the model refuses a request.")
    summarizer: str | None = Field(None, description="The alias that summarises old turns; by default the model.")
    instructions: str
    prompt: Template | None = Field(None, description="Turns the run's input into the message that the model gets.")
    history: bool = Field(True, description="Whether a run starts from its session's earlier turns.")
    unattended: bool = Field(False, description="Give up rather than ask a person to retry.")
    limits: Limits = Limits()
    cache: Duration | None = Field(None, description="For this long, a user's identical prompt gets the same reply.")


class HttpCall(Part):
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = "POST"
    path: str | None = Field(None, pattern=r"^/[^?#]*$", description="Such as /orders/{id}; by default the name.")


class ToolCall(Part):
    tool: Identifier
    arguments: dict[str, Expression] | None = Field(None, description="Each argument, computed.")


class Reconciliation(ToolCall):
    happened: Expression = Field(description="Whether the look-up's `result` shows that the effect took place.")
    after: Duration = Field(60, description="How long a lost request may still arrive; the look-up waits for it.")


class Tool(Part):
    name: Identifier
    description: str
    connection: str
    side_effect: SideEffect
    idempotent: bool = Field(False, description="The tool deduplicates by Idempotency-Key.")
    input: Schema = {"type": "object"}
    timeout: Duration = 60
    cache: Duration | None = Field(None, description="For this long, a user's identical read gets the same result.")
    http: HttpCall | None = None
    redact: list[str] = Field([], description="Dotted paths in the result, masked before the receipt.")
    compensate: ToolCall | None = Field(None, description="Undoes the effect when the run fails later.")
    reconcile: Reconciliation | None = Field(None, description="Finds out whether a call without an answer happened.")

    @property
    def reads_only(self) -> bool:
        return self.side_effect in (SideEffect.NONE, SideEffect.READ)


class Rule(Part):
    when: Expression
    effect: Effect
    reason: str | None = Field(None, description="Shown to the approver, or to the model on a denial.")
    role: PersonRole | None = Field(None, description="The role that the approver must hold.")
    other_person: bool = Field(False, description="The approver may not be whoever started the run.")
    expires: Duration | None = Field(None, description="After this long the approval is rejected.")


class Condition(Part):
    that: Expression
    message: str


class Skill(Part):
    """A `SKILL.md` folder, as the loader inlines it."""

    name: str = Field(pattern=r"^[a-z0-9]+(-[a-z0-9]+)*$", max_length=64)
    description: str = Field(min_length=1, max_length=1024)
    body: str
    files: dict[str, str] = {}


class MemoryUse(Part):
    scopes: list[ScopeName] = Field(list(get_args(ScopeName)), min_length=1, description="Where recall looks.")
    limit: int = Field(10, ge=1, le=100, description="The most memories that one recall gives.")
    tokens: int = Field(1000, ge=150, description="The budget for them in the prompt.")
    verified_only: bool = Field(False, description="Recall only what a person has verified.")
    tools: list[Literal["search", "remember", "correct"]] = Field([], description="What the model may do itself.")
    extract: bool = Field(True, description="Draw facts from each completed run.")
    writes: list[WritableType] = Field(["semantic", "preference"], min_length=1, description="The types it may write.")


class AgentWork(Part):
    goal: Template
    model: str | None = None
    tools: list[Identifier] | None = Field(None, description="The only tools on offer; by default all.")
    skills: list[str] | None = Field(None, description="The only skills on offer; by default all.")
    policy: list[Rule] = Field([], description="Further deny and review rules.")
    output: Schema | None = None


class ToolWork(ToolCall):
    on_error: Identifier | None = Field(None, description="The state to enter if the call fails; else the run fails.")


class PersonWork(Part):
    prompt: Template
    choices: list[Identifier] = Field(["approve", "reject"], min_length=1)
    role: PersonRole | None = None
    other_person: bool = False


class SignalWork(Part):
    name: Identifier
    input: Schema = {}


class Ending(Part):
    output: Expression | None = Field(None, description="The run's output; by default the last state's result.")
    fail: str | None = Field(None, description="Fail the run with this message.")


class Edge(Part):
    to: Identifier
    when: Expression | None = None
    by: Literal["workflow", "model", "operator"] = Field("workflow", description="Who may take this edge.")


class Timeout(Part):
    after: Duration
    to: Identifier


class WorkflowState(Part):
    """Exactly one of agent, tool, person, signal, sleep and end."""

    agent: AgentWork | None = None
    tool: ToolWork | None = None
    person: PersonWork | None = None
    signal: SignalWork | None = None
    sleep: Duration | None = None
    end: Ending | None = None
    next: list[Edge] = []
    timeout: Timeout | None = None


class Workflow(Part):
    start: Identifier
    states: dict[Identifier, WorkflowState]
    moves: PositiveInt = Field(100, description="Transitions in one run.")


class PackSpec(Part):
    id: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,63}$")
    version: str = Field(pattern=r"^[0-9A-Za-z][0-9A-Za-z.+_-]{0,63}$")
    description: str = ""
    agent: Agent | None = None
    input: Schema | None = None
    output: Schema | None = None
    requires: list[Condition] = Field([], description="What must hold of `input` before a run is accepted.")
    ensures: list[Condition] = Field([], description="What must hold of `output` before a run completes.")
    tools: list[Tool] = []
    policy: list[Rule] = []
    approvals_expire: Duration = Field(7 * 86400, description="When an approval is rejected, unless its rule says.")
    skills: list[Skill] = []
    files: bool = Field(False, description="Give the agent a workspace of files for each session.")
    memory: MemoryUse | None = Field(None, description="Without it, the pack reads and writes no memory.")
    workflow: Workflow | None = None

    @property
    def states(self) -> dict[str, WorkflowState]:
        return self.workflow.states if self.workflow else {}
