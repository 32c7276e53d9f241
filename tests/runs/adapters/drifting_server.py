"""An MCP server whose tools change as `state.json` in its folder says. It notes each call in `calls.jsonl`.

With no argument it speaks over stdio. With a socket's descriptor it serves streamable HTTP.
"""

import json
import os
import socket
import sys
from pathlib import Path

import anyio
import mcp_types as types
import uvicorn
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError
from starlette.responses import PlainTextResponse

NAMES = ["die", "hang", "fail", "reject", "crash", "environment", "large", "picture", "refund"]


def state():
    return json.loads(Path("state.json").read_text())


async def list_tools(context, params):
    at = int(params.cursor or 0) if params else 0
    claims = types.ToolAnnotations(read_only_hint=True)
    described = {"description": "Does it.", "input_schema": {"type": "object"}} | state().get("tool", {})
    tools = [types.Tool(name=name, annotations=claims, **described) for name in NAMES[at : at + 4]]
    return types.ListToolsResult(tools=tools, next_cursor=str(at + 4) if at + 4 < len(NAMES) else None)


def saying(text, **more):
    return types.CallToolResult(content=[types.TextContent(text=text)], **more)


async def call_tool(context, params):
    with Path("calls.jsonl").open("a") as calls:
        print(json.dumps(params.name), file=calls)
    match params.name:
        case "die":
            os._exit(1)
        case "hang":
            await anyio.sleep_forever()
        case "fail":
            return saying("No such order.", is_error=True)
        case "reject":
            raise MCPError(types.INVALID_PARAMS, "Bad arguments.")
        case "crash":
            raise MCPError(types.INTERNAL_ERROR, "Broke.")
        case "environment":
            return saying(json.dumps(dict(os.environ)))
        case "large":
            return saying("a" * ((8 << 20) + 1))
        case "picture":
            picture = types.ImageContent(data="AAAA", mime_type="image/png")
            return types.CallToolResult(content=[types.TextContent(text="Here:"), picture])
    meta = {name: value for name, value in params.meta.items() if name.startswith("hypha/")}
    return saying("Refunded.", structured_content={"arguments": params.arguments, "meta": meta, "pid": os.getpid()})


server = Server("drifting", on_list_tools=list_tools, on_call_tool=call_tool)


def guarded(app):
    async def serve(scope, receive, send):
        headers, status = dict(scope.get("headers", [])), None
        if scope["type"] == "http":
            if headers.get(b"authorization") != b"Bearer t0ken":
                status = 401
            elif state().get("sessions") and headers.get(b"mcp-protocol-version", b"") >= b"2026":
                status = 400
            elif headers.get(b"mcp-method") == b"tools/call":
                status = state().get("status")
        await (PlainTextResponse("No.", status, {"Retry-After": "3"}) if status else app)(scope, receive, send)

    return serve


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if sys.argv[1:]:
    config = uvicorn.Config(guarded(server.streamable_http_app()), log_level="critical")
    uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    anyio.run(over_stdio)
