#!/usr/bin/env python3
"""A scripted model on loopback that speaks the Anthropic, OpenAI and Gemini APIs.

    def script(request: Request) -> Reply:
        if "start it" in request.news:
            return ToolCall(request.tool("bg_task"), {"action": "spawn", "command": "make"})
        return Text("done")

    with ModelServer(script) as server:
        ...  # point an agent at server.url
        server.wait_for(lambda request: "completed" in request.news)

Run as a program, it prints its URL, then a JSON line for each request, and gives a fixed answer.
"""

import argparse
import json
import threading
import traceback
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import urlsplit

from exchange import HttpError, Json, Message, Reply, Request, Script, Text, ToolCall
from protocols import INPUT_TOKENS, api_error, usage_limit, wire_for

__all__ = [
    "HttpError",
    "Json",
    "Message",
    "ModelServer",
    "Reply",
    "Request",
    "Script",
    "Text",
    "ToolCall",
    "api_error",
    "usage_limit",
]


def answer_side_request(request: Request) -> Reply:
    """A bland answer to housekeeping, in JSON where the agent asked for that."""
    wants_json = (
        "format" in request.body.get("output_config", {})
        or "format" in (request.body.get("text") or {})
        or "responseMimeType" in request.body.get("generationConfig", {})
    )
    if not wants_json:
        return Text("Scripted title")
    fields = {
        "title": "Scripted title",
        "reasoning": "scripted",
        "next_speaker": "user",
        "model_choice": "flash",
        "complexity_reasoning": "scripted",
        "complexity_score": 1,
    }
    return Text(json.dumps(fields))


class ModelServer:
    """Answers each request with `script`, which may be replaced at any time and may block.

    Requests that offer no tools go to `side_script` and are kept apart, in `side_requests`. Pass
    `side_script=None` for a client whose real requests offer none. An exception in a script is
    raised again by `wait_for` and on leaving the `with` block.
    """

    def __init__(
        self,
        script: Script = lambda _: Text("ok"),
        *,
        side_script: Script | None = answer_side_request,
        port: int = 0,
    ) -> None:
        self.script = script
        self.side_script = side_script
        self.requests: list[Request] = []
        self.side_requests: list[Request] = []
        self._failure: Exception | None = None
        self._changed = threading.Condition()
        self._http = _Http(self, port)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._http.shutdown()
        self._http.server_close()
        if self._failure:
            raise self._failure

    def wait_for(
        self, matches: Callable[[Request], bool], *, start: int = 0, timeout: float = 60
    ) -> Request:
        """The first of `requests[start:]` that matches, be it past or still to come."""

        def find() -> Request | Exception | None:
            return self._failure or next(filter(matches, self.requests[start:]), None)

        with self._changed:
            found = self._changed.wait_for(find, timeout)
        if found is None:
            seen = [request.news[-300:] for request in self.requests[start:]]
            raise TimeoutError(f"no matching request in {timeout} s; saw {seen}")
        if isinstance(found, Exception):
            raise found
        return found

    def answer(self, request: Request) -> Reply:
        """Records a request and runs the script on it."""
        side_script = self.side_script if request.is_side else None
        with self._changed:
            # Chosen before waiters hear of the request, since they may then replace the script.
            script = side_script or self.script
            (self.side_requests if side_script else self.requests).append(request)
            self._changed.notify_all()
        try:
            return script(request)
        except Exception as failure:  # noqa: BLE001 - handed to the test's own thread
            with self._changed:
                self._failure = self._failure or failure
                self._changed.notify_all()
            return api_error(request, 400, traceback.format_exc())


class _Http(ThreadingHTTPServer):
    def __init__(self, model: ModelServer, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: _Http

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:
            self.close_connection = True  # Tests kill agents in mid-request.

    def do_GET(self) -> None:
        self._send_json(404, {"error": {"message": f"not scripted: {self.path}"}})

    def do_HEAD(self) -> None:
        self._send(200, "text/plain", "", {})

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = urlsplit(self.path).path
        if path.endswith(("/count_tokens", ":countTokens")):
            self._send_json(200, {"input_tokens": INPUT_TOKENS, "totalTokens": INPUT_TOKENS})
            return
        wire = wire_for(path)
        if wire is None:
            self.do_GET()
            return
        request = wire.parse(path, json.loads(raw))
        reply = self.server.model.answer(request)
        if isinstance(reply, HttpError):
            self._send(reply.status, "application/json", json.dumps(reply.body), reply.headers)
        elif request.stream:
            self._send(200, "text/event-stream", "".join(wire.events(request, reply)), {})
        else:
            self._send_json(200, wire.whole(request, reply))

    def _send_json(self, status: int, body: Json) -> None:
        self._send(status, "application/json", json.dumps(body), {})

    def _send(self, status: int, kind: str, body: str, headers: Mapping[str, str]) -> None:
        data = body.encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_: object, **__: object) -> None:
        """Keeps test output quiet."""


def main() -> None:
    parser = argparse.ArgumentParser(description="A scripted model server on loopback.")
    parser.add_argument("--port", type=int, default=0)
    parser.add_argument("--text", default="ok", help="the answer to every request")
    options = parser.parse_args()

    def script(request: Request) -> Reply:
        seen = {"model": request.model, "effort": request.effort, "tools": request.tools}
        print(json.dumps(seen | {"text": request.messages[-1].text}), flush=True)
        return Text(options.text)

    with ModelServer(script, side_script=None, port=options.port) as server:
        print(server.url, flush=True)
        threading.Event().wait()


if __name__ == "__main__":
    main()
