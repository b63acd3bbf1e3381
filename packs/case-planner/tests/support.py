"""A shop to plan against, a service that misbehaves on request, and short ways to write answers."""

import json
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from case_planner.cli.example import FILES
from case_planner.cli.requests import request_of

SHOP_TOOLS = request_of([], FILES / "tools.yaml", None, None)[1]["tools"]
HANG = object()


def quoted(value, quote=None):
    return {"value": value, "quote": str(value) if quote is None else quote}


def entity(name, kind, /, **attributes):
    return {"name": name, "type": kind, "attributes": attributes}


def action(step, kind, **arguments):
    return {"step": step, "type": kind, "arguments": arguments}


def manual(step):
    return {"step": step, "manual": True}


def reading(*parts, **more):
    entities = [part for part in parts if "name" in part]
    return {"entities": entities, "actions": [part for part in parts if "step" in part], **more}


def pasted(preconditions, *steps, name="case"):
    numbered = "".join(f"{number}. {step}\n" for number, step in enumerate(steps, 1))
    text = f"# A case\n\n## Preconditions\n\n{preconditions}\n\n## Steps\n\n{numbered}"
    return {"sourceType": "paste", "id": name, "text": text}


def findings(job):
    return {(each["code"], each["at"]) for each in job.question.diagnostics}


def query(database, statement):
    with closing(sqlite3.connect(database)) as db, db:
        return db.execute(statement).fetchall()


def shell(command, folder, **options):
    done = subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


@contextmanager
def serving(server):
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


class Service(ThreadingHTTPServer):
    """Replies from `replies`: a list in turn, or a dict by path. With none left, it makes a thing."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.requests = [], []
        self.released = threading.Event()

    def server_close(self):
        self.released.set()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        server.requests.append(
            {"method": self.command, "path": self.path, "body": body, "headers": self.headers}
        )
        if isinstance(server.replies, dict):
            reply = server.replies.get(self.path, (404, "not here"))
        else:
            reply = server.replies.pop(0) if server.replies else (201, {"id": len(server.requests)})
        if reply is HANG:
            server.released.wait()
            return
        self.send_response(reply[0])
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(json.dumps(reply[1]).encode())

    do_GET = do_PUT = do_DELETE = do_POST

    def log_message(self, *_):
        pass
