"""Real Redis, PostgreSQL and S3 servers on free loopback ports, to start, stop, kill and freeze.

`with Redis() as redis:` gives a test a server of its own to harm. `shared(Postgres)` is one per test
process, for tests that only need a database or a bucket in it.
"""

import atexit
import contextlib
import functools
import os
import pwd
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from pathlib import Path

import psutil

from tests.support.reference import missing

_reservations = []


def free_port():
    """A TCP port that stays free while its server is down.

    It is below the range given to outgoing connections, and other test processes pass over it because
    this one holds the UDP port of the same number.
    """
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def eventually(check, what="the condition", seconds=60):
    """Poll until `check` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, f"gave up waiting for {what} after {seconds} s"
        time.sleep(0.03)
    return found


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Server:
    stop_signal = signal.SIGTERM

    def __init__(self):
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix=f"verbfleet-{type(self).__name__.lower()}-"))
        self.process = None
        self.run_as = {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.close()

    def start(self):
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self.process = psutil.Popen(
                self.command(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                **self.run_as,
            )

        def serving():
            assert self.process.poll() is None, f"the server ended:\n{log.read_text()}"
            return self.ready()

        eventually(serving, f"{type(self).__name__} to start")
        return self

    def ready(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5):
            return True
        return False

    def stop(self):
        if self.process:
            self.resume()
            self._end([self.process], self.stop_signal)

    def kill(self):
        if self.process:
            self.freeze()
            self._end(self._family(), signal.SIGKILL)

    def restart(self):
        self.stop()
        self.start()

    def freeze(self):
        """Connections stay open and nothing answers."""
        self._signal([self.process], signal.SIGSTOP)
        self._signal(self._family(), signal.SIGSTOP)

    def resume(self):
        self._signal(self._family(), signal.SIGCONT)

    def close(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _family(self):
        return [self.process, *self.process.children(recursive=True)]

    def _end(self, processes, number):
        self._signal(processes, number)
        self.process.wait(60)
        eventually(lambda: not any(map(alive, processes)), "the server's processes to end")
        self.process = None

    @staticmethod
    def _signal(processes, number):
        for process in processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)


class Redis(Server):
    """Keeps nothing on disk, so it restarts empty, unless `options` say `"--appendonly", "yes"`."""

    def __init__(self, *options):
        self.program = shutil.which("redis-server") or missing("redis-server is not installed")
        super().__init__()
        self.options = options
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def command(self):
        return [self.program, "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *self.options]

    def ready(self):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 5) as link:
            link.sendall(b"PING\r\n")
            return link.recv(64).startswith((b"+PONG", b"-NOAUTH"))
        return False

    def client(self):
        import redis

        return redis.Redis.from_url(self.url, socket_timeout=30)


def postgres_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), key=lambda path: float(path.parts[-3]))
    return str(debian[-1]) if debian else shutil.which(name) or missing("PostgreSQL is not installed")


class Postgres(Server):
    """Keeps its data across `stop`, `kill` and `restart`."""

    stop_signal = signal.SIGINT

    def __init__(self):
        initdb = postgres_program("initdb")
        super().__init__()
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.run_as = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        options = ["--username=verbfleet", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync"]
        subprocess.run(
            [initdb, *options, "data"], cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.run_as
        )

    def command(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off"]
        settings += [f"port={self.port}", "max_connections=200", "shared_buffers=32MB"]
        return [postgres_program("postgres"), "-D", "data", *(f"--{setting}" for setting in settings)]

    def ready(self):
        import psycopg

        with contextlib.suppress(psycopg.OperationalError):
            self.execute("SELECT 1")
            return True
        return False

    def url(self, database="postgres"):
        return f"postgresql://verbfleet@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True, connect_timeout=10) as connection:
            connection.execute(statement)

    def new_database(self, template=None):
        """The URL of an empty database, or of a copy of the one at the URL `template`."""
        name = f"test_{uuid.uuid4().hex}"
        source = template.rpartition("/")[2] if template else "template0"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {source}")
        return self.url(name)


class PgBouncer(Server):
    """In transaction mode, with two server connections that its clients get in turn."""

    def __init__(self, postgres):
        self.program = shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin") or missing("no pgbouncer")
        super().__init__()
        self.run_as, self._postgres = postgres.run_as, postgres
        self.folder.chmod(0o755)
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port} user=verbfleet\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )

    def command(self):
        return [self.program, "pgbouncer.ini"]

    def url_of(self, direct_url):
        return direct_url.replace(f":{self._postgres.port}/", f":{self.port}/")


class Sentinel(Redis):
    """Watches `master` under the name `main`."""

    def __init__(self, master, password):
        super().__init__()
        lines = [f"monitor main 127.0.0.1 {master.port} 1", f"auth-pass main {password}"]
        lines += ["down-after-milliseconds main 500", "failover-timeout main 2000"]
        (self.folder / "sentinel.conf").write_text("".join(f"sentinel {line}\n" for line in lines))

    def command(self):
        return [self.program, "sentinel.conf", "--sentinel", "--bind", "127.0.0.1", "--port", str(self.port)]


class S3(Server):
    """moto's server, which restarts empty. Whatever uses it needs `env` in its environment."""

    def __init__(self):
        super().__init__()
        self.endpoint = f"http://127.0.0.1:{self.port}"
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
        }

    def command(self):
        return [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(self.port)]

    def new_bucket(self):
        """An `s3://` URL with a prefix, in an empty bucket."""
        name = f"test-{uuid.uuid4().hex}"
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(urllib.request.Request(f"{self.endpoint}/{name}", method="PUT"), timeout=60).close()
        return f"s3://{name}/fleet"


@functools.cache
def shared(kind):
    """This test process's one server of that kind. Leave it running and unharmed."""
    server = kind()
    atexit.register(server.close)
    return server.start()
