"""The frames between a worker and its sandbox: a JSON header, then opaque byte strings.

There is no pickle, and the worker never parses the bytes: a corrupt Arrow file can abort a process.
"""

import json
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

MAX_HEADER_BYTES = 32 << 20
MAX_PAYLOADS = 100_000
_PREFIX = struct.Struct(">II")


class Frame(NamedTuple):
    header: dict[str, Any]
    payloads: Sequence[bytes] = ()


class Oversized(Exception):
    """A frame announced more bytes than the reader accepts."""


def encode(frame: Frame) -> list[bytes]:
    header = json.dumps(frame.header, separators=(",", ":"), allow_nan=False).encode()
    sizes = struct.pack(f">{len(frame.payloads)}Q", *map(len, frame.payloads))
    pieces = [_PREFIX.pack(len(header), len(frame.payloads)) + sizes + header, *frame.payloads]
    return [b"".join(pieces)] if sum(map(len, pieces)) < 1 << 18 else pieces


def decode(read: Callable[[int], bytes], max_bytes: float = float("inf")) -> Frame:
    """`read` returns exactly the bytes asked for, or raises. Sizes are checked before anything is held."""
    header_size, count = _PREFIX.unpack(read(_PREFIX.size))
    if header_size > MAX_HEADER_BYTES or count > MAX_PAYLOADS:
        raise Oversized
    sizes = struct.unpack(f">{count}Q", read(8 * count))
    if sum(sizes) > max_bytes:
        raise Oversized
    header = json.loads(read(header_size))
    if not isinstance(header, dict):
        raise ValueError("a frame's header must be an object")
    return Frame(header, [read(size) for size in sizes])
