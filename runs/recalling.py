"""Memory on its way into a prompt. Events hold ids only, so the text is fetched for each model call."""

from collections.abc import Iterable
from uuid import UUID

import msgspec
from msgspec.structs import replace

from access.principals import Principal, Role
from domainpacks.builtins import EXTRACTION, SEARCH_MEMORY
from domainpacks.compiled import Pack
from domainpacks.spec import MemoryUse
from memory import contexts, retrieval
from memory.models import Snapshot
from memory.shapes import Filter, ScopeRef, Search
from runs import artifacts
from runs.harness import context
from runs.harness.events import Recall
from runs.harness.messages import Message, Prompt
from runs.harness.state import State
from runs.journal import Journal
from runs.models import MemoryLink, Session

MAX_QUERY_CHARS = 4000
NOTHING_FOUND = "No memory matches."
OUT_OF_DATE = "[These results are out of date, and are not shown. Search again if they are needed.]"


def reader(tenant: str) -> Principal:
    """Runs name their scopes themselves, from their session and never from what a model says."""
    return Principal(tenant, "model", frozenset({Role.APP}))


def recall(journal: Journal, use: MemoryUse, query: str) -> Recall:
    wanted = Filter(verified_only=use.verified_only)
    query = query.strip()[:MAX_QUERY_CHARS] or "?"
    search = Search(scopes=_scopes(journal, use), query=query, limit=use.limit, filter=wanted)
    found = retrieval.retrieve(reader(journal.run.tenant), search)
    if Session.objects.filter(id=journal.run.session_id, closed_at__isnull=False).exists():
        # No fence stops this write, so it may have come after the erasure that closed the session.
        Snapshot.objects.filter(id=found.id).delete()
        return Recall(retrieval=found.id, memories=())
    shown = contexts.block(found, use.tokens).memory_ids
    if journal.state.dry or journal.pack.spec.id == EXTRACTION:
        # Neither a rehearsal nor Hypha's own look must make a memory seem used.
        Snapshot.objects.filter(id=found.id).update(counted=True)
    link(journal.run.id, shown, retrieval_id=found.id)
    return Recall(retrieval=found.id, memories=tuple(shown))


def link(run_id: UUID, memory_ids: Iterable[UUID], retrieval_id: UUID | None = None) -> None:
    MemoryLink.objects.bulk_create(
        MemoryLink(run_id=run_id, memory_id=memory_id, retrieval_id=retrieval_id) for memory_id in memory_ids
    )


def prompt(tenant: str, pack: Pack, state: State) -> Prompt:
    """The harness's prompt, with what was recalled and is still believed at this moment of the run."""
    bare, use = context.prompt(pack, state), pack.spec.memory
    if use is None:
        return bare

    changed = False

    def text_of(recall: Recall | None) -> str:
        nonlocal changed
        if recall is None or not recall.memories:
            return ""
        block = contexts.block_again(reader(tenant), recall.retrieval, recall.memories, use.tokens, state.now)
        changed |= len(block.memory_ids) < len(recall.memories)
        return block.text

    def filled(position: int, message: Message) -> Message:
        if message.tool != SEARCH_MEMORY.name or message.failed:
            return message
        current = position > state.conversation.request_at and (found := _recall_in(message))
        return replace(message, text=(text_of(found) or NOTHING_FOUND) if current else OUT_OF_DATE)

    messages = tuple(filled(*each) for each in enumerate(bare.messages)) if "search" in use.tools else bare.messages
    instructions = "\n\n".join(filter(None, [bare.instructions, text_of(state.recall)]))
    if changed:
        # Signed thinking is valid only under the prefix that it was made with.
        messages = tuple(replace(message, carried=None) for message in messages)
    return replace(bare, instructions=instructions, messages=messages)


def _recall_in(message: Message) -> Recall | None:
    try:
        return msgspec.json.decode(message.text, type=Recall)
    except msgspec.DecodeError:
        return None  # It was clipped to fit the window.


def _scopes(journal: Journal, use: MemoryUse) -> list[ScopeRef]:
    user_id, session_id = journal.state.user_id, journal.run.session_id
    workspace_id, source_id = Session.objects.values_list("workspace_id", "forked_from").get(id=session_id)
    if source_id:
        # A fork recalls what its source would.
        *_, session_id = artifacts.workspaces(source_id)
    scopes = {
        "session": ScopeRef(user_id=user_id, session_id=str(session_id)),
        "user": ScopeRef(user_id=user_id),
        # Without a workspace this names nothing, and must not fall back to the tenant's scope.
        "workspace": ScopeRef(workspace_id=workspace_id or "(none)"),
        "tenant": ScopeRef(),
        "shared": ScopeRef(shared=True),
    }
    return [scopes[name] for name in use.scopes]
