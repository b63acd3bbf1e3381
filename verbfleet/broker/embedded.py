"""A stand-in for `redis-server` on a machine that has none. It keeps everything in memory.

Run as `python -m verbfleet.broker.embedded PORT`.
"""

import socket
import sys
from typing import Any

from fakeredis import TcpFakeServer


class EmbeddedBroker(TcpFakeServer):
    request_queue_size = 128

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        # Otherwise every pipelined reply waits 40 ms for an acknowledgement.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection, address


if __name__ == "__main__":
    EmbeddedBroker(("127.0.0.1", int(sys.argv[1]))).serve_forever()
