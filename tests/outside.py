"""Servers on loopback that stand for what Hypha sends to: a webhook's receiver, a collector and memory services."""

import json
import re
import threading
import tomllib
import uuid
from collections import defaultdict
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from hypha_site.config import Deployment
from tests.shop import Status

SIGNING_SECRET = "whsec_" + "c2lnbmluZy1rZXkt" * 3


def deployment_of(text):
    return Deployment.model_validate(tomllib.loads(text))


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Outside:
    """Keeps each request. `mishap` may give a Status in place of the usual answer."""

    def __init__(self):
        self.requests, self.mishap = [], lambda request: None
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.server.outside = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def answer(self, request):
        return Status(200)

    @property
    def heard(self):
        return b" ".join(repr(each[:4]).encode() + each.body for each in self.requests).decode(errors="replace")


class Collector(Outside):
    def spans(self, run):
        posted = [ExportTraceServiceRequest.FromString(r.body) for r in self.requests if r.path == "/v1/traces"]
        scopes = [scope for each in posted for resource in each.resource_spans for scope in resource.scope_spans]
        return [span for scope in scopes for span in scope.spans if span.trace_id == uuid.UUID(run["id"]).bytes]


def _matching(query, texts):
    """In place of a service's ranking: a word of the query is part of the text."""
    return [name for name, text in texts.items() if any(word in text.lower() for word in query.lower().split())]


def _json(code, **body):
    return Status(code, json.dumps(body))


class HindsightMock(Outside):
    """As Hindsight 1.2.0 answers with its LLM provider set to `none`."""

    def __init__(self):
        self.banks = {}
        super().__init__()

    def answer(self, request):
        if not (match := re.fullmatch(r"/v1/default/banks/([\w-]+)/(\w+)/?(.*)", request.path)):
            return _json(404, detail="Not Found")
        (bank, kind, name), body = match.groups(), json.loads(request.body or "{}")
        if (kind, name) == ("memories", ""):
            self.banks.setdefault(bank, {}).update({item["document_id"]: item["content"] for item in body["items"]})
            return _json(200, success=True, bank_id=bank, items_count=len(body["items"]))
        if request.method == "DELETE":
            found = self.banks.get(bank, {}).pop(name, None)
            return _json(200, success=True, document_id=name) if found else _json(404, detail="Document not found")
        if name == "recall" and not re.search(r"\w", body["query"]):
            return _json(422, detail=[{"msg": "Value error, query must contain at least one word character"}])
        if bank not in self.banks:
            return _json(404, detail=f"Bank '{bank}' not found")
        if name == "recall":
            found = _matching(body["query"], self.banks[bank])
            return _json(200, results=[{"id": str(uuid.uuid4()), "document_id": each} for each in found])
        page = list(self.banks[bank])[int(request.query["offset"]) :][: int(request.query["limit"])]
        return _json(200, items=[{"id": each} for each in page], total=len(self.banks[bank]))


class Mem0Mock(Outside):
    """As the routes of Mem0's server answer on mem0ai 2.2.1."""

    def __init__(self):
        self.users = defaultdict(dict)
        super().__init__()

    def answer(self, request):
        body, query = json.loads(request.body or "{}"), request.query
        if (request.method, request.path) == ("POST", "/memories"):
            assert body["infer"] is False
            copy = {"id": str(uuid.uuid4()), "memory": body["messages"][0]["content"]}
            self.users[body["user_id"]][copy["id"]] = copy | {"user_id": body["user_id"], "run_id": body["run_id"]}
            return _json(200, results=[copy | {"event": "ADD"}])
        if request.path == "/memories":
            held = [c for c in self.users[query["user_id"]].values() if query.get("run_id") in (None, c["run_id"])]
            return _json(200, results=held[: int(query.get("top_k", 20))])
        if request.path == "/search":
            held = self.users[body["filters"]["user_id"]]
            found = _matching(body["query"], {name: copy["memory"] for name, copy in held.items()})
            return _json(200, results=[held[name] for name in found[: body["top_k"]]])
        if not request.path.startswith("/memories/"):
            return _json(404, detail="Not Found")
        name = request.path.rpartition("/")[2]
        if any(held.pop(name, None) for held in self.users.values()):
            return _json(200, message="Memory deleted successfully")
        return _json(404, detail=f"Memory with id {name} not found")


class _Handler(BaseHTTPRequestHandler):
    def serve(self):
        address, outside = urlsplit(self.path), self.server.outside
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, address.path, dict(parse_qsl(address.query)), dict(self.headers), body)
        outside.requests.append(request)
        code, text, headers = outside.mishap(request) or outside.answer(request)
        with suppress(ConnectionError):
            self.send_response(code)
            for name, value in {"Content-Length": str(len(text.encode())), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    do_GET = do_POST = do_DELETE = serve

    def log_message(self, *_):
        pass
