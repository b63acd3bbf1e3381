"""An OpenAI-compatible endpoint on loopback that replies from a script."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SILENCE = object()
"""A reply that never comes."""


def says(content, finish_reason="stop"):
    text = content if isinstance(content, str) else json.dumps(content)
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    return (
        200,
        json.dumps({"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 10}}),
        {},
    )


def fails(status, body="", **headers):
    return status, body, {name.replace("_", "-"): value for name, value in headers.items()}


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.closing = threading.Event()
        self.script()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def script(self, *replies):
        self.replies, self.requests, self.authorizations = list(replies), [], []
        self.paths = []

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.paths.append(self.path)
        scripted = self.path.partition("?")[0] == "/v1/chat/completions" and server.replies
        reply = server.replies.pop(0) if scripted else fails(404, "nothing is scripted")
        server.requests.append(request)
        server.authorizations.append(self.headers["Authorization"])
        if reply is SILENCE:
            server.closing.wait()
            return
        status, body, headers = reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass
