import re
import uuid

import pytest
from starlette.testclient import TestClient

from verbfleet.interfaces.api.app import create_app
from verbfleet.interfaces.console.app import mount_console
from verbfleet.jobs.fleet import Fleet
from verbfleet.settings import Settings
from verbfleet.store.database.tokens import Tokens


class Person:
    """Somebody with a browser that runs no scripts."""

    def __init__(self, app, host="127.0.0.1"):
        self.http = TestClient(app, base_url=f"http://{host}/console", client=("127.0.0.1", 50000))

    def get(self, path, **options):
        return self.http.get(path, **options)

    def key(self):
        return re.search(r'name="form_key" value="(\w+)"', self.get("/recipes").text)[1]

    def post(self, path, fields=(), **options):
        return self.http.post(path, data={"form_key": self.key(), **dict(fields)}, **options)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """Runs its jobs in this process."""
    with Fleet(
        Settings(home=tmp_path_factory.mktemp("console"), flower_url="http://127.0.0.1:5555")
    ) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def app(fleet):
    app = create_app(fleet)
    mount_console(app)
    return app


@pytest.fixture
def stranger(app):
    return lambda **options: Person(app, **options)


@pytest.fixture
def scope():
    return uuid.uuid4().hex


@pytest.fixture
def service(fleet, scope):
    return fleet.service(scope, "author")


@pytest.fixture
def person(fleet, app, scope):
    def signed_in(name="reviewer", role="owner", scope=scope):
        token, someone = Tokens(fleet.store.database).create(name, scope, role), Person(app)
        assert someone.post("/sign-in", {"token": token}).url.path == "/console/"
        return someone

    return signed_in
