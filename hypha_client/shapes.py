"""What the server answers. Fields that a newer server adds are ignored."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

Json = Any
Status = Literal["queued", "running", "waiting", "completed", "failed", "cancelled"]


class Shape(Struct, frozen=True, rename="camel"):
    pass


class Session(Shape, frozen=True):
    id: str
    pack: str
    user_id: str
    workspace_id: str | None
    runs: int
    created_at: datetime
    closed_at: datetime | None


class Approval(Shape, frozen=True):
    """An end user is told only the first four fields."""

    id: str
    run_id: str
    kind: str
    created_at: datetime
    tool: str | None
    arguments: Json
    reason: str | None
    choices: list[str]
    roles: list[str]
    other_person: bool
    expires_at: datetime | None
    decision: str | None
    decided_by: str | None
    decided_at: datetime | None


class RunError(Shape, frozen=True):
    code: str
    message: str


class Usage(Shape, frozen=True):
    steps: int
    tool_calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    seconds: float


class Run(Shape, frozen=True):
    id: str
    session_id: str
    pack: str
    pack_version: str
    status: Status
    state: str
    workflow_state: str | None
    output: Json
    error: RunError | None
    approvals: list[Approval]
    usage: Usage
    seq: int
    created_at: datetime
    ended_at: datetime | None

    @property
    def busy(self) -> bool:
        return self.status in ("queued", "running")


class Event(Shape, frozen=True):
    seq: int
    type: str
    version: int
    state: str
    at: datetime
    actor: str | None
    hash: str
    payload: dict[str, Json] | None
    # These two are set in a stream. Give `cursor` as `after` to go on from this event.
    run_id: str | None = None
    cursor: str | None = None


class Words(Shape, frozen=True, tag_field="type", tag="token"):
    """A piece of a reply as the model writes it. It is not kept: the `model.replied` event has the whole text."""

    run_id: str
    step: int
    after: int
    offset: int
    text: str


class Memory(Shape, frozen=True):
    id: str
    content: Json
    type: str
    scope: dict[str, str]
    visibility: str
    source: dict[str, Json]
    provenance: dict[str, Json] | None
    canonical_key: str | None
    tags: list[str]
    metadata: dict[str, Json]
    relations: list[dict[str, str]]
    status: str
    index_status: str
    revision: int
    confidence: float
    importance: float
    human_verified: bool
    verified_by: str | None
    held: bool
    hold_reason: str | None
    disputed: bool
    sensitive: bool
    occurred_at: datetime | None
    valid_from: datetime | None
    valid_to: datetime | None
    created_at: datetime
    expires_at: datetime | None


class Hit(Shape, frozen=True):
    memory: Memory
    score: float
    components: dict[str, float | None]


class Exclusion(Shape, frozen=True):
    id: str
    reason: str


class Retrieval(Shape, frozen=True):
    id: str
    results: list[Hit]
    excluded: list[Exclusion]
    # Why the answer may be worse than usual.
    degraded: str | None


class Change(Shape, frozen=True):
    seq: int
    action: str
    actor: str
    at: datetime
    status: str
    details: dict[str, Json] | None


class Written(Shape, frozen=True):
    """One item of a batch: it has an `id`, or else an `error`."""

    outcome: str
    id: str | None = None
    error: dict[str, Json] | None = None


class Token(Shape, frozen=True):
    token: str
    user_id: str
    expires_at: datetime


class Finding(Shape, frozen=True):
    subject: str
    ok: bool
    detail: str
