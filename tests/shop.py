"""An HTTP server that stands for a customer's systems, and for a model behind Chat Completions."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

DROP = object()


class Received(NamedTuple):
    tool: str
    arguments: dict
    headers: dict


class Status(NamedTuple):
    code: int
    body: str = ""
    headers: dict = {}


class Shop:
    """A tool gives its answers in turn and repeats the last: JSON, a Status, DROP, or a function of the arguments."""

    def __init__(self):
        self.received, self.answers, self.scripts, self.prompts = [], {}, {}, {}
        self.server = _Server(("127.0.0.1", 0), _Handler)
        self.server.shop = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def answer(self, tool, *answers):
        self.answers[tool] = list(answers)

    def calls(self, tool=None, run=None):
        return [
            each.arguments if tool else (each.tool, each.arguments)
            for each in self.received
            if tool in (None, each.tool) and run in (None, each.headers["Hypha-Run-Id"])
        ]

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def use_tool(self, tool, arguments, headers):
        self.received.append(Received(tool, arguments, headers))
        answers = self.answers.get(tool, [{"ok": True}])
        answer = answers.pop(0) if len(answers) > 1 else answers[0]
        return answer(arguments) if callable(answer) else answer

    def complete(self, request):
        """A pack's instructions choose the script, and the replies since the user last spoke choose the line."""
        system, *history = request["messages"]
        name = system["content"].split("\n")[0]
        self.prompts.setdefault(name, []).append(request)
        roles = [message["role"] for message in reversed(history)]
        reply = self.scripts[name][roles[: roles.index("user")].count("assistant")]
        reply = reply(request) if callable(reply) else reply
        if isinstance(reply, Status) or reply is DROP:
            return reply
        deltas = [{"role": "assistant"}, *({"content": word} for word in reply.text.splitlines(keepends=True))]
        for index, call in enumerate(reply.calls):
            function = {"name": call.tool, "arguments": json.dumps(call.arguments)}
            deltas.append({"tool_calls": [{"index": index, "id": "same", "type": "function", "function": function}]})
        chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
        chunks.append(
            {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if reply.calls else "stop"}]}
        )
        chunks.append({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}})
        head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "stand-in"}
        lines = [*(json.dumps(head | chunk) for chunk in chunks), "[DONE]"]
        return Status(200, "".join(f"data: {line}\n\n" for line in lines), {"Content-Type": "text/event-stream"})


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError, json.JSONDecodeError):
            super().handle()

    def do_POST(self):
        body, shop = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server.shop
        name = self.path.rpartition("/")[2]
        answer = shop.complete(body) if name == "completions" else shop.use_tool(name, body, self.headers)
        if answer is DROP:
            self.close_connection = True
            return
        code, text, headers = answer if isinstance(answer, Status) else Status(200, json.dumps(answer))
        self.send_response(code)
        for header, value in {"Content-Type": "application/json", **headers}.items():
            self.send_header(header, value)
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def shop():
    started = Shop()
    yield started
    started.close()
