"""The closed sets of a record, and the tables that relate them."""

from enum import StrEnum


class MemoryType(StrEnum):
    WORKING = "working"
    EPISODIC = "episodic"
    SEMANTIC = "semantic"
    PROCEDURAL = "procedural"
    PREFERENCE = "preference"
    ARTIFACT = "artifact"
    GOVERNANCE = "governance"
    REFLECTION = "reflection"
    CUSTOM = "custom"


class Status(StrEnum):
    PENDING = "pending"
    ACTIVE = "active"
    DORMANT = "dormant"
    SUPERSEDED = "superseded"
    INVALIDATED = "invalidated"
    DELETION_PENDING = "deletion_pending"
    DELETED = "deleted"
    FAILED = "failed"


class IndexStatus(StrEnum):
    NONE = "none"
    PENDING = "pending"
    INDEXING = "indexing"
    INDEXED = "indexed"
    PARTIAL = "partial"
    FAILED = "failed"
    DELETED = "deleted"


class Visibility(StrEnum):
    """From the narrowest to the widest."""

    SESSION = "session"
    PRIVATE = "private"
    WORKSPACE = "workspace"
    TENANT = "tenant"
    SHARED = "shared"


class SourceType(StrEnum):
    USER_MESSAGE = "user_message"
    ASSISTANT_MESSAGE = "assistant_message"
    TOOL_RESULT = "tool_result"
    ARTIFACT = "artifact"
    WORKFLOW_STATE = "workflow_state"
    HUMAN_REVIEW = "human_review"
    IMPORT = "import"
    DERIVED = "derived"
    SYSTEM = "system"


class RelationType(StrEnum):
    SUPPORTS = "supports"
    CONTRADICTS = "contradicts"
    SUPERSEDES = "supersedes"
    DERIVED_FROM = "derived_from"
    RELATED_TO = "related_to"
    SAME_AS = "same_as"
    PART_OF = "part_of"


class Hold(StrEnum):
    """Why a record waits for a reviewer."""

    RESEMBLES_INVALIDATED = "resembles_invalidated"
    SAME_PASSAGE = "same_passage_as_invalidated"
    EMBEDDER_DOWN = "embedder_down"
    CONFLICT = "conflict"
    TOOL_RESULT = "from_tool_result"
    INSTRUCTION = "instruction"
    AUTHORITY = "claim_of_authority"
    SENSITIVE = "sensitive"
    DERIVED_FROM_INVALIDATED = "derived_from_invalidated"


class Action(StrEnum):
    """What an entry of the audit log says was done."""

    CREATED = "created"
    REINFORCED = "reinforced"
    EDITED = "edited"
    SUPERSEDED = "superseded"
    DISPUTED = "disputed"
    SETTLED = "settled"
    VERIFIED = "verified"
    FLAGGED = "flagged"
    INVALIDATED = "invalidated"
    RESTORED = "restored"
    TOMBSTONE_LIFTED = "tombstone_lifted"
    HELD = "held"
    UNDONE = "undone"
    DECAYED = "decayed"
    REVIVED = "revived"
    CONSOLIDATED = "consolidated"
    DELETED = "deleted"
    PURGED = "purged"


LIVE = frozenset({Status.PENDING, Status.ACTIVE, Status.DORMANT})
GONE = frozenset({Status.DELETION_PENDING, Status.DELETED})
_RETIRED = {Status.SUPERSEDED, Status.INVALIDATED, Status.DELETION_PENDING}

MOVES: dict[str, set[Status]] = {
    Status.PENDING: {Status.ACTIVE, Status.DORMANT, *_RETIRED},
    Status.ACTIVE: {Status.ACTIVE, Status.DORMANT, *_RETIRED},
    Status.DORMANT: {Status.ACTIVE, Status.PENDING, *_RETIRED},
    Status.SUPERSEDED: {Status.ACTIVE, *_RETIRED},
    Status.INVALIDATED: {Status.ACTIVE, Status.DELETION_PENDING},
    Status.FAILED: {Status.DELETION_PENDING},
    Status.DELETION_PENDING: {Status.DELETED},
    Status.DELETED: set(),
}

AUTHORITY: dict[str, float] = {
    SourceType.HUMAN_REVIEW: 1.0,
    SourceType.SYSTEM: 0.9,
    SourceType.USER_MESSAGE: 0.7,
    SourceType.WORKFLOW_STATE: 0.7,
    SourceType.IMPORT: 0.5,
    SourceType.ARTIFACT: 0.5,
    SourceType.TOOL_RESULT: 0.5,
    SourceType.DERIVED: 0.3,
    SourceType.ASSISTANT_MESSAGE: 0.1,
}
# These repeat what was already believed, so they confirm nothing.
ECHOES = frozenset({SourceType.ASSISTANT_MESSAGE, SourceType.DERIVED})
