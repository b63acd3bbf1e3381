"""A whole fleet on this machine's loopback: a broker, workers and whatever else is asked for."""

import fcntl
import os
import secrets
import shutil
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from verbfleet.broker.connection import address, connect, redis_errors
from verbfleet.errors import Conflict, Misconfigured, Unavailable
from verbfleet.jobs.identity import Identity
from verbfleet.settings import Settings
from verbfleet.store.blobs.store import open_blobs
from verbfleet.store.store import Store
from verbfleet.worker.processes import PYTHON, Processes, Service

LOOPBACK = "127.0.0.1"
BROKER_PORT = 6399
FLOWER_PORT = 5555
API_PORT = 8000

# The step cache shares this Redis, so under pressure only keys that expire may go, and never the queues.
_REDIS_OPTIONS = (
    "--appendonly",
    "yes",
    "--save",
    "",
    "--maxmemory",
    "1gb",
    "--maxmemory-policy",
    "volatile-lru",
)


class LocalFleet:
    """Call `start_broker`, then `processes.start` with services from `worker` and `server`.

    The services read their other settings from this process's environment.
    """

    def __init__(self, settings: Settings) -> None:
        self.home = settings.home.absolute()
        self.logs = self.home / "logs"
        self.broker_url = ""
        self._settings = settings
        self._store = Store(settings)
        self._cleanup = ExitStack()
        self.processes: Processes

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            self._lock_home(cleanup)
            cleanup.callback(self._store.database.close)
            self._store.database.migrate()
            self.processes = Processes(self.logs, self._settings.stop_seconds + 10)
            cleanup.callback(self.processes.close)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def start_broker(self, port: int | None) -> str:
        """Start a broker unless the settings name one that runs already, and say which kind it is."""
        if (given := self._settings.broker_url) and port is None:
            try:
                _ping(given)
            except Unavailable:
                # The URL may be the one that an earlier `verbfleet up` printed for this shell.
                port = urlsplit(given).port
                if address(given) != f"redis://{LOOPBACK}:{port}/0":
                    raise
            else:
                self.broker_url = given
                return "already running"
        port = choose_port(port, BROKER_PORT)
        config = self._password_file()
        self.broker_url = f"redis://:{config.read_text().split()[-1]}@{LOOPBACK}:{port}/0"
        if program := shutil.which("redis-server"):
            folder = self.home / "broker" / Identity(self._store, open_blobs(self._settings)).fleet_id
            folder.mkdir(parents=True, exist_ok=True)
            command = [
                program,
                str(config),
                "--bind",
                LOOPBACK,
                "--port",
                str(port),
                "--dir",
                str(folder),
                *_REDIS_OPTIONS,
            ]
        else:
            command = [*PYTHON, "verbfleet.broker.embedded", str(port), str(config)]
        self.processes.start([Service("broker", command, self._broker_answers, os.environ)])
        return "redis-server" if program else "embedded, since redis-server is not on PATH"

    def worker(self, name: str, concurrency: int, queues: Sequence[str] = ()) -> Service:
        earlier = {worker.id for worker in self._store.workers.alive()}

        def ready() -> bool:
            return any(each.name == name and each.id not in earlier for each in self._store.workers.alive())

        options = [
            f"--name={name}",
            f"--concurrency={concurrency}",
            *(f"--queue={queue}" for queue in queues),
        ]
        return self._command(name, ["worker", *options], ready)

    def server(self, command: str, port: int) -> Service:
        """A `verbfleet` command that listens on a port."""
        return self._command(command, [command, f"--port={port}"], lambda: listening(port))

    def _command(self, name: str, arguments: Sequence[str], ready: Callable[[], bool]) -> Service:
        env = {key: value for key, value in os.environ.items() if key != "VERBFLEET_URL"}
        env |= {"VERBFLEET_HOME": str(self.home), "VERBFLEET_BROKER_URL": self.broker_url}
        return Service(name, [*PYTHON, "verbfleet", *arguments], ready, env)

    def _password_file(self) -> Path:
        """A Redis configuration that only its owner can read. Every user can read a command line."""
        path = self.home / "broker.conf"
        path.touch(0o600)
        if not path.read_text():
            path.write_text(f"requirepass {secrets.token_hex(16)}\n")
        return path

    def _broker_answers(self) -> bool:
        with suppress(Unavailable):
            _ping(self.broker_url)
            return True
        return False

    def _lock_home(self, cleanup: ExitStack) -> None:
        try:
            self.home.mkdir(parents=True, exist_ok=True)
            lock = cleanup.enter_context((self.home / "up.lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Conflict(
                f"`verbfleet up` is running already for {self.home}; add workers with `verbfleet worker`"
            ) from None
        except OSError as error:
            raise Misconfigured(f"the home folder {self.home} cannot be used: {error.strerror}") from None


def choose_port(asked: int | None, usual: int) -> int:
    """The port that was asked for (0: any). If none was, the usual one, or any if that is taken."""
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((LOOPBACK, usual if asked is None else asked))
        except OSError as error:
            if asked is not None:
                raise Misconfigured(f"port {asked} cannot be used: {error.strerror}") from None
            probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    with suppress(OSError), socket.create_connection((LOOPBACK, port), timeout=2):
        return True
    return False


def _ping(url: str) -> None:
    with connect(url) as client, redis_errors(address(url)):
        client.ping()
