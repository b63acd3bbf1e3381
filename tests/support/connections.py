"""Users' systems for tests: a database of either kind, and a web server on loopback."""

import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import psycopg

from tests.support.datasets import sql
from tests.support.recipes import recipe
from tests.support.servers import Postgres, shared


class UserDatabase:
    def __init__(self, kind, folder):
        self.kind, self.path = kind, folder / "shop.db"
        self.url = f"sqlite:///{self.path}" if kind == "sqlite" else shared(Postgres).new_database()

    def connect(self):
        if self.kind == "sqlite":
            return sqlite3.connect(self.path, isolation_level=None)
        return psycopg.connect(self.url, autocommit=True, options="-c timezone=UTC")

    def __call__(self, *statements):
        """The rows of the last."""
        with closing(self.connect()) as connection:
            cursor = [connection.execute(statement) for statement in statements][-1]
            return cursor.fetchall() if cursor.description else None

    def tables(self):
        query = "select name from sqlite_master where type = 'table'"
        if self.kind == "postgresql":
            query = "select tablename from pg_tables where schemaname = 'public'"
        return sorted(name for (name,) in self(query))


class Site(ThreadingHTTPServer):
    """Answers a path with `pages[path]`, a status, headers and a body. A status of None hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages, self.requests = {}, []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.requests.append((self.command, self.path, self.headers, sent))
        status, headers, body = self.server.pages.get(self.path, (404, {}, b""))
        if status is None:
            return
        if "ETag" in headers and headers["ETag"] == self.headers["If-None-Match"]:
            status, body = 304, b""
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def query(text="from t"):
    return recipe(sql("query", text))


def source(connection, text, **params):
    """As the table `t`."""
    return {"t": {"$source": connection, "query": text, "params": params}}


def write(to, target, mode="append", *keys, output="query"):
    return {"output": output, "to": to, "target": target, "mode": mode, "keys": list(keys)}


def copy(client, select, *writes):
    return client.run(query(select), {}, write=writes)
