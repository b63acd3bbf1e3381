import socket

import pytest

from tests.support.receiver import Receiver
from verbfleet.connectors.checked_http import checked_client
from verbfleet.connectors.hosts import AllowedHosts, HostNotAllowed


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


def test_a_host_that_is_not_allowed_is_sent_nothing(receiver):
    with checked_client(AllowedHosts(), timeout=5) as http, pytest.raises(HostNotAllowed):
        http.post(receiver.url)
    assert receiver.received == []


def test_the_name_is_looked_up_once_and_no_redirect_is_followed(receiver, monkeypatch):
    asked, real = [], socket.getaddrinfo

    def look_up(host, *rest, **named):
        asked.append(host)
        return real("127.0.0.1", *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    host = f"hooks.test:{receiver.server_port}"
    with checked_client(AllowedHosts.parse("127.0.0.1"), timeout=5) as http:
        assert http.post(f"http://{host}/status/307", content=b"x").status_code == 307
    assert asked == ["hooks.test", "127.0.0.1"]
    assert [(sent.headers["host"], sent.body) for sent in receiver.received] == [(host, b"x")]
