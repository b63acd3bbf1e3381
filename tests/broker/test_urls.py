"""Celery and verbfleet's own client read a Redis URL alike."""

import subprocess

import pytest
import redis
from kombu.exceptions import OperationalError

from tests.support.servers import Redis, Sentinel, eventually, free_port
from tests.support.toy_fleet import RealToyFleet
from verbfleet.broker.app import create_app
from verbfleet.broker.connection import address, connect
from verbfleet.errors import Misconfigured
from verbfleet.settings import Settings

PASSWORD, QUOTED = "p@ss/w;rd", "p%40ss%2Fw%3Brd"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Listens in plain, with TLS under the name localhost, and on a Unix socket."""
    folder, tls_port = tmp_path_factory.mktemp("redis"), free_port()
    cert, key, socket = folder / "cert.pem", folder / "key.pem", folder / "socket"
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
    request += ["-addext", "subjectAltName=DNS:localhost", "-keyout", key, "-out", cert]
    subprocess.run(request, check=True, capture_output=True)
    options = {"requirepass": PASSWORD, "unixsocket": socket, "tls-port": tls_port, "tls-auth-clients": "no"}
    options |= {"tls-cert-file": cert, "tls-key-file": key}
    with (
        Redis(*(text for name, value in options.items() for text in (f"--{name}", str(value)))) as server,
        Sentinel(server, PASSWORD) as sentinel,
    ):
        server.names = {"port": server.port, "tls": tls_port, "socket": socket, "cert": cert, "pw": QUOTED}
        server.names |= {"sentinel": sentinel.port, "down": free_port()}
        yield server


def send_through_celery(url):
    with create_app(Settings(broker_url=url)) as app, app.connection_for_write() as connection:
        connection.ensure_connection(max_retries=0)
        app.send_task("task", queue="queue", connection=connection, retry=False)


@pytest.mark.parametrize(
    "form",
    [
        "redis://:{pw}@127.0.0.1:{port}/3",
        "redis://default:{pw}@127.0.0.1:{port}?db=3&socket_timeout=30",
        "redis://127.0.0.1:{port}/3?password={pw}&db=3",
        "unix://:{pw}@{socket}?db=3",
        "redis+socket://:{pw}@{socket}?virtual_host=3",
        "rediss://:{pw}@localhost:{tls}/3?ssl_ca_certs={cert}",
        "rediss://:{pw}@127.0.0.1:{tls}/3?ssl_cert_reqs=CERT_NONE",
        "sentinel://:{pw}@127.0.0.1:{down};sentinel://:{pw}@127.0.0.1:{sentinel}/3?master_name=main",
    ],
)
def test_both_reach_the_same_database(server, form):
    url = form.format(**server.names)
    with redis.Redis("127.0.0.1", server.port, 3, PASSWORD) as direct:
        direct.flushall()
        send_through_celery(url)
        assert direct.llen("queue") == connect(url).llen("queue") == 1
    assert QUOTED not in address(url) and PASSWORD not in address(url)


@pytest.mark.parametrize("form", ["localhost:{tls}/0", "127.0.0.1:{tls}/0?ssl_ca_certs={cert}"])
def test_both_refuse_an_unknown_certificate_and_one_for_another_name(server, form):
    url = f"rediss://:{QUOTED}@" + form.format(**server.names)
    with pytest.raises(OperationalError, match="certificate"):
        send_through_celery(url)
    with pytest.raises(redis.ConnectionError, match="certificate"):
        connect(url).ping()


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("amqp://:secret@127.0.0.1", "must look like"),
        ("redis://:secret@127.0.0.1:port", "must look like"),
        ("redis://:secret@127.0.0.1/one", "db: Input should be a valid integer"),
        ("redis://:secret@127.0.0.1/1?db=2", "two different values for db"),
        ("redis://:secret@127.0.0.1?database=2", "database: there is no such option"),
        ("redis://:secret@127.0.0.1?ssl_ca_certs=ca.pem", "need rediss://"),
        ("sentinel://:secret@127.0.0.1/0", "master_name=NAME"),
    ],
)
def test_a_url_that_cannot_be_followed_is_refused_without_its_password(url, cause):
    with pytest.raises(Misconfigured, match=cause) as raised:
        connect(url)
    assert "secret" not in raised.value.message


def test_a_fleet_follows_a_sentinel_failover(tmp_path):
    secured = ("--requirepass", "secret", "--masterauth", "secret", "--repl-diskless-sync-delay", "0")
    with Redis(*secured) as master, Redis(*secured, "--replicaof", "127.0.0.1", str(master.port)) as replica:
        standby = redis.Redis("127.0.0.1", replica.port, password="secret")
        eventually(lambda: standby.info()["master_link_status"] == "up")
        with Sentinel(master, "secret") as sentinel:
            url = f"sentinel://:secret@127.0.0.1:{sentinel.port}/2?master_name=main"
            with RealToyFleet(tmp_path, broker_url=url, lease_seconds=2) as fleet:
                fleet.start_worker()
                assert fleet.run("echo", {}).succeeded
                master.kill()
                assert fleet.run("echo", {}).succeeded
                assert standby.info()["role"] == "master"
