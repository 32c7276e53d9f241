"""The tools that Hypha itself provides. They cross the same boundary and policy as a pack's own."""

from collections.abc import Iterator

from domainpacks.spec import PackSpec, Tool
from hypha_core.jsontext import Json

CONNECTION = "hypha"
TEXT = {"type": "string"}
OFFSET = {"type": "integer", "minimum": 0, "description": "The character to start from."}


def _tool(name: str, side_effect: str, description: str, required: dict[str, Json], **optional: Json) -> Tool:
    schema = {"type": "object", "properties": required | optional, "required": list(required)}
    fields = {"name": name, "description": description, "connection": CONNECTION, "sideEffect": side_effect}
    return Tool.model_validate({**fields, "idempotent": True, "input": {**schema, "additionalProperties": False}})


READ_ARTIFACT = _tool("read_artifact", "read", "Read on in a long result that was cut.", {"id": TEXT}, offset=OFFSET)
LOAD_SKILL = _tool("load_skill", "none", "Load a skill's instructions, or one of its files.", {"name": TEXT}, file=TEXT)
CHOOSE_NEXT = _tool("choose_next", "none", "Propose the state that follows, before your final answer.", {"to": TEXT})
FILES = (
    _tool("list_files", "read", "List the files in the workspace.", {}),
    _tool("read_file", "read", "Read a text file in the workspace.", {"path": TEXT}),
    _tool("write_file", "write", "Create or replace a text file in the workspace.", {"path": TEXT, "text": TEXT}),
)

QUOTE = {"type": "string", "minLength": 1, "description": "The user's own words that this rests on, exactly."}
KEY = {"type": "string", "description": "Only for an attribute with one value at a time, such as 'delivery city'."}
SEARCH_MEMORY = _tool("search_memory", "read", "Search what is remembered.", {"query": TEXT})
MEMORY = {
    "search": SEARCH_MEMORY,
    "remember": _tool(
        "remember",
        "write",
        "Remember one lasting fact about the user.",
        {"content": TEXT, "quote": QUOTE},
        canonicalKey=KEY,
        type=TEXT,
    ),
    "correct": _tool(
        "correct_memory", "write", "Propose a correction of a memory.", {"id": TEXT, "content": TEXT, "quote": QUOTE}
    ),
}
# The bundled pack whose runs extract facts, and the tools that it alone has.
EXTRACTION = "memory-extraction"
EXTRACTING = (
    _tool("memory_keys", "read", "List the scope's canonical keys.", {}),
    _tool("store_facts", "write", "Put facts to admission.", {"facts": {"type": "array", "items": {"type": "object"}}}),
)


def tools_for(spec: PackSpec) -> Iterator[Tool]:
    yield READ_ARTIFACT
    if spec.skills:
        yield LOAD_SKILL
    if spec.memory:
        yield from (MEMORY[name] for name in dict.fromkeys(spec.memory.tools))
    if spec.id == EXTRACTION:
        yield from EXTRACTING
    if spec.files:
        yield from FILES
    if spec.workflow and any(edge.by == "model" for state in spec.workflow.states.values() for edge in state.next):
        yield CHOOSE_NEXT
