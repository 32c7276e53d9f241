"""Every route, asked by every kind of caller, against `allowed.py`."""

import json
import re

from django.apps import apps
from django.db import transaction
from django.test import Client
from django.urls import URLResolver, get_resolver

from access.rest import Endpoint
from hypha_site import asgi, urls
from hypha_site.interfaces import mcp_tools
from tests.security import allowed, wires
from tests.security.allowed import CALLERS, NO_ONE, OUTSIDER, PEOPLE, Row
from tests.security.estate import Estate

ELSEWHERE = "https://elsewhere.example"
METHODS = ("get", "post", "put", "patch", "delete")


def served(patterns, prefix=""):
    """Each of Django's routes. A REST endpoint counts once for each of its methods."""
    for each in patterns:
        route = prefix + re.sub(r"\(\?P<(\w+)>[^)]*\)|<(?:\w+:)?(\w+)>", r"{\1\2}", str(each.pattern).strip("^$"))
        if isinstance(each, URLResolver):
            yield from served(each.url_patterns, route)
        elif issubclass(view := getattr(each.callback, "cls", object), Endpoint):
            yield from (f"{method.upper()} {route}" for method in METHODS if hasattr(view, method))
        else:
            yield route


def under(prefix, rows):
    return [row._replace(request=row.request.replace(" ", f" {prefix}")) for row in rows]


def admin_rows(first_of):
    for table, readers in allowed.TABLES.items():
        at, using = f"admin/{table}/", {"object_id": first_of(table)}
        # A table that the estate leaves empty has no row for anyone.
        of_a_row, uploads = readers if using["object_id"] else NO_ONE, table in allowed.UPLOADS
        yield Row(readers | OUTSIDER, f"GET {at}")
        if table.startswith("memory/"):
            continue  # These are only lists: a record opens in the review queue.
        yield Row(readers | OUTSIDER if uploads else NO_ONE, f"POST {at}add/")
        yield Row(of_a_row, f"GET {at}{{object_id}}/change/", using=using)
        yield Row(of_a_row if uploads else NO_ONE, f"POST {at}{{object_id}}/change/", using=using)
        yield Row(of_a_row, f"GET {at}{{object_id}}/history/", using=using)
        yield Row(NO_ONE, f"POST {at}{{object_id}}/delete/", {"post": "yes"}, using=using)
        # Only a redirect to the row's page.
        yield Row(PEOPLE | OUTSIDER, f"GET {at}{{object_id}}/", using=using)


def first_row(table):
    return apps.get_model(table.replace("/", ".")).objects.order_by("pk").values_list("pk", flat=True).first() or 0


def named(rows):
    requests = {row.request.partition("?")[0] for row in rows}
    return requests | {request.partition(" ")[2] for request in requests}


def test_the_table_names_every_route():
    rows = [*under("api/v1/", allowed.REST), *allowed.PAGES, *admin_rows(lambda _: 0)]
    assert set(served(get_resolver().url_patterns)) - named(rows) == set()
    assert set(served(urls.sockets)) - named(allowed.SOCKETS) == set()
    assert set(mcp_tools.TOOLS) - named(allowed.MCP_TOOLS) == set()
    paths = ["/" + re.sub(r"\{\w+_id\}", "00000000-" + "0000-" * 3 + "0" * 12, each) for each in named(allowed.STREAMS)]
    assert [route for pattern, route in asgi._routed.routes if not any(map(pattern.fullmatch, paths))] == []


class Walk:
    def __init__(self, estate):
        self.estate, self.faults, self.count = estate, [], 0
        # One for all callers, since each new client loads the middleware and lists the static files.
        self.client = Client(raise_request_exception=False)

    def judge(self, row, caller, status, answer):
        self.count += 1
        if caller in row.allowed:
            right = status == row.answer or (status < 400 and row.answer is None)
        else:
            # To a caller who cannot see it, a pack that a body names does not exist.
            unknown_pack = status == 400 and caller == "outsider" and "No version of" in answer
            right = status in ((401, 403, 404) if caller != "nobody" else (401, 403)) or unknown_pack
        kept_out = caller not in row.allowed or caller in ("nobody", "stranger", "outsider")
        if not right or (kept_out and self.estate.leaks(row, answer)):
            self.faults.append(f"{row.request} as {caller}: {status} {self.estate.leaks(row, answer)} {answer[:150]!r}")

    def ask_django(self, row, headers, *, enforce_csrf_checks=False):
        """Nothing that it changes is kept, so every caller meets the same records."""
        method, path, body = self.estate.filled(row)
        client = self.client
        client.cookies.clear()
        client.handler.enforce_csrf_checks = enforce_csrf_checks
        with transaction.atomic():
            if path.startswith("api/v1/"):
                sent = json.dumps(body) if body else ""
                response = client.generic(method, f"/{path}", sent, "application/json", headers=headers)
            else:
                response = getattr(client, method.lower())(f"/{path}", body, headers=headers)
            answer = response.getvalue().decode()
            transaction.set_rollback(True)
        return _status(path, response), answer

    def django(self, rows, *, cookie):
        for row in rows:
            for caller in ["nobody"] if row.allowed == allowed.ANYONE else CALLERS:
                self.judge(row, caller, *self.ask_django(row, self.estate.headers(caller, cookie=cookie)))

    def forgeries(self, rows):
        """What another site can make an owner's browser send: its cookie, and at best a token that it has planted."""
        cookie, token = self.estate.headers("owner", cookie=True), "a" * 32
        planted = {"Cookie": f"{cookie['Cookie']}; csrftoken={token}", "X-CSRFToken": token}
        for row in (row for row in rows if not row.request.startswith("GET")):
            for headers in (cookie, planted | {"Origin": ELSEWHERE}):
                status, answer = self.ask_django(row, headers, enforce_csrf_checks=True)
                self.judge(row._replace(allowed=NO_ONE), "nobody", status, answer)
        publish = Row(PEOPLE, "POST api/v1/packs", allowed.PACK)
        own_page = planted | {"Origin": "http://testserver"}
        self.judge(publish, "owner", *self.ask_django(publish, own_page, enforce_csrf_checks=True))

    async def sockets(self):
        own_page = {"Origin": f"http://{wires.HOST}"}
        for row in under("/ws/v1/", allowed.SOCKETS):
            ways = [(caller, self.estate.headers(caller)) for caller in CALLERS]
            ways += [(caller, self.estate.headers(caller, cookie=True) | own_page) for caller in self.estate.cookies]
            for origin in ({}, {"Origin": ELSEWHERE}, {"Origin": "null"}, {"Origin": f"http://{wires.HOST}:81"}):
                ways.append(("nobody", self.estate.headers("owner", cookie=True) | origin))
            for caller, headers in ways:
                async with wires.socket(self.estate.filled(row)[1], headers) as status:
                    self.judge(row, caller, status, "")

    async def streams(self):
        for row in under("/", allowed.STREAMS):
            method, path, body = self.estate.filled(row)
            ways = [(caller, self.estate.headers(caller)) for caller in CALLERS]
            for caller, headers in [*ways, ("nobody", self.estate.headers("owner", cookie=True))]:
                self.judge(row, caller, *await wires.request(method, path, headers, body))

    async def tools(self):
        for row in allowed.MCP_TOOLS:
            _, name, arguments = self.estate.filled(row)
            body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
            ways = [(caller, self.estate.headers(caller)) for caller in CALLERS]
            for caller, headers in [*ways, ("nobody", self.estate.headers("owner") | {"Origin": ELSEWHERE})]:
                status, answer = await wires.request("POST", "/mcp", headers, body)
                if status == 200 and (result := json.loads(answer)["result"]).get("isError"):
                    status = {"FORBIDDEN": 403, "NOT_FOUND": 404}.get(result["content"][0]["text"].split(":")[0], 500)
                self.judge(row, caller, status, answer)

    async def the_loop(self):
        await self.sockets()
        await self.streams()
        await self.tools()


def _status(path, response):
    """Pages refuse by sending the caller to sign in, and the admin also by sending them to its front page."""
    target = response.headers.get("Location", "")
    if target.startswith(("/sign-in", "/admin/login/")) and not path.endswith(("sign-out", "logout/")):
        return 401
    return 403 if target == "/admin/" else response.status_code


def test_each_route_admits_those_that_the_table_names_and_no_one_else(world, api, settings, on_the_loop):
    limits = settings.HYPHA.rate_limits.model_copy(update={"user": 10_000})
    world.deploy(rate_limits=limits)
    walk, rest = Walk(Estate(world, api)), under("api/v1/", allowed.REST)
    walk.django(rest, cookie=False)
    walk.django([*allowed.PAGES, *admin_rows(first_row)], cookie=True)
    walk.forgeries([*rest, *allowed.PAGES])
    on_the_loop(walk.the_loop())
    print(f"{walk.count} requests")
    assert not walk.faults, "\n".join(walk.faults)
