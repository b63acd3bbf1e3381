"""The HTTP API on a loopback port: as a `verbfleet serve` process, or on a thread over any fleet."""

import re
import socket
import threading
import uuid

import httpx
import uvicorn

from tests.support.fleet import VERBFLEET, WorkerProcess
from tests.support.servers import eventually
from verbfleet.interfaces.api.app import create_app
from verbfleet.store.database.tokens import Tokens


class Served:
    url: str
    tokens: Tokens

    def token(self, role="submit", scope=None, name=None):
        """In a scope of its own, unless one is named."""
        return self.tokens.create(name or role, scope or uuid.uuid4().hex, role)

    def http(self, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=90, verify=False, **options)


class ServeProcess(Served, WorkerProcess):
    def __init__(self, env, log, *options, database=None):
        super().__init__("api", [*VERBFLEET, "serve", *(options or ["--port=0"])], env, log)
        self.tokens = database and Tokens(database)

    def wait_ready(self):
        def address():
            assert self.process.poll() is None, f"the server ended:\n{self.output()}"
            return re.search(r"serving on (http://[0-9.:]+)", self.output())

        self.url = eventually(address, "the server to listen", 120)[1]
        return self

    def __enter__(self):
        return self.wait_ready()

    def __exit__(self, *_):
        self.kill()


class ServeThread(Served):
    def __init__(self, fleet):
        self.fleet = fleet
        self.tokens = Tokens(fleet.store.database)
        self.app = create_app(fleet)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._server = uvicorn.Server(uvicorn.Config(self.app, log_config=None, timeout_graceful_shutdown=1))
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join(60)
        self.fleet.close()


def assert_problem(response, status, code=None):
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json"), (
        f"{response.request.method} {response.request.url}: {response.text}"
    )
    assert response.headers["x-content-type-options"] == "nosniff"
    if response.request.method == "HEAD":
        return None
    problem = response.json()
    assert problem["status"] == status and problem["title"] and problem["detail"] and problem["type"]
    assert code in (None, problem["code"]), problem
    return problem["detail"]
