"""The sample library: an MCP server, over stdio, with a few notes of the sample shop."""

import re

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

NOTES = {
    "returns-q3": (
        "Returns in the third quarter",
        "Of 61 returns, 38 were cast-iron teapots. 31 of those teapots arrived with a cracked lid.",
    ),
    "packing-trial": (
        "Packing trial for teapots",
        "We sent 200 teapots with the lid wrapped apart from the pot. One lid cracked. It adds $0.40 to a parcel.",
    ),
    "linen-supplier": (
        "Visit to the linen supplier",
        "Napkins now take five weeks to arrive, up from three. The price holds until March.",
    ),
}

server = MCPServer("sample-library", log_level="WARNING")


@server.tool(structured_output=False)
def search_notes(query: str) -> dict[str, list[dict[str, str]]]:
    """Find the notes that have any word of the query."""
    words = re.findall(r"\w{3,}", query.casefold())
    found = [id for id, note in NOTES.items() if any(word in " ".join(note).casefold() for word in words)]
    return {"notes": [{"id": id, "title": NOTES[id][0]} for id in found]}


@server.tool(structured_output=False)
def read_note(id: str) -> dict[str, str]:
    """Read one note."""
    if id not in NOTES:
        raise ToolError(f"There is no note {id}.")
    return {"id": id, "title": NOTES[id][0], "text": NOTES[id][1]}


if __name__ == "__main__":
    server.run()
