"""A stand-in for `redis-server` on a machine that has none. It keeps everything in memory.

Run as `python -m verbfleet.broker.embedded PORT [PASSWORD_FILE]`.
"""

import hmac
import socket
import sys
from pathlib import Path
from typing import Any

from fakeredis import TcpFakeServer
from fakeredis._helpers import SimpleError


class EmbeddedBroker(TcpFakeServer):
    request_queue_size = 128

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        # Otherwise every pipelined reply waits 40 ms for an acknowledgement.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection, address

    def require_password(self, password: bytes) -> None:
        """fakeredis answers AUTH, but serves a client that never sends it."""

        def check(user: bytes, client: Any, command: list[bytes]) -> None:
            name, *arguments = command
            if name.upper() == b"AUTH" or (name.upper() == b"HELLO" and b"AUTH" in arguments):
                client["-authenticated"] = any(hmac.compare_digest(given, password) for given in arguments)
            # The server's own end of each connection starts with CLIENT SETINFO.
            if not client.get("-authenticated") and command[:2] != [b"CLIENT", b"SETINFO"]:
                raise SimpleError("NOAUTH Authentication required.")

        self.fake_server.config[b"requirepass"] = password
        self.fake_server.acl.validate_command = check  # type: ignore[method-assign, assignment]


if __name__ == "__main__":
    broker = EmbeddedBroker(("127.0.0.1", int(sys.argv[1])))
    for password_file in sys.argv[2:]:
        broker.require_password(Path(password_file).read_bytes().split()[-1])
    broker.serve_forever()
