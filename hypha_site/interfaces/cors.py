"""Lets pages on the sites that `[cors]` names call the API with a token. Cookies are never accepted from them."""

from starlette.middleware.cors import CORSMiddleware

from hypha_infra import asgi

OPEN = ("/api/v1/", "/v1/", "/mcp")


def allowing(origins: list[str], app: asgi.App) -> asgi.App:
    shared: asgi.App = CORSMiddleware(
        app, origins, allow_methods=["*"], allow_headers=["*"], expose_headers=["Retry-After"]
    )

    async def choose(scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
        await (shared if scope["path"].startswith(OPEN) else app)(scope, receive, send)

    return choose if origins else app
