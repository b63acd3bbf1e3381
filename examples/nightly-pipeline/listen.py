"""Receives the webhook at HOOK_URL, checks its signature, and prints how each job ended."""

import os
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

from standardwebhooks import Webhook

webhook = Webhook(Path("hook.secret").read_text().strip())


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        event = webhook.verify(self.rfile.read(int(self.headers["content-length"])), dict(self.headers))
        print(event["type"], event["data"].get("outcome"), flush=True)
        self.send_response(204)
        self.end_headers()


address = urlsplit(os.environ["HOOK_URL"])
HTTPServer((address.hostname, address.port), Handler).serve_forever()
