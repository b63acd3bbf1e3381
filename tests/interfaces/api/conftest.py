import pytest

from tests.support.api import ServeProcess, ServeThread
from tests.support.fleet import RealFleet
from tests.support.servers import Postgres, shared
from tests.support.toy_verbs import ToyFleet
from verbfleet.settings import Settings


@pytest.fixture(scope="session")
def real(tmp_path_factory):
    """`verbfleet serve` in front of Redis, PostgreSQL and a worker. Tests keep to scopes of their own."""
    folder = tmp_path_factory.mktemp("real")
    with RealFleet(folder, database_url=shared(Postgres).new_database(), allowed_hosts="127.0.0.1") as fleet:
        fleet.store.database.migrate()
        worker = fleet.launch_worker()
        with ServeProcess(fleet.env, folder / "api.log", database=fleet.store.database) as server:
            worker.wait_ready()
            server.fleet = fleet
            server.token()
            yield server


@pytest.fixture
def gate(tmp_path):
    """A toy job that names this file runs until it exists, and the server's other jobs stay queued."""
    return tmp_path / "gate"


@pytest.fixture
def serve_toys(tmp_path, gate):
    servers = []

    def start(**settings):
        servers.append(ServeThread(ToyFleet(Settings(home=tmp_path / "home", **settings))).__enter__())
        return servers[-1]

    yield start
    gate.touch()
    for server in servers:
        server.__exit__()


@pytest.fixture
def toys(serve_toys):
    return serve_toys()


@pytest.fixture
def http(toys):
    with toys.http() as client:
        yield client
