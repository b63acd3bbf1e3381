"""A tar file with exactly one spelling, so that no byte of it goes unchecked.

`tar` and `tarfile` read it. They are not used to check it, since they pass over times, owners, padding and
whatever follows the end.
"""

import hashlib
import io
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from verbfleet.errors import Refusal, TooLarge

BLOCK = 512
END = bytes(2 * BLOCK)
CHUNK_BYTES = 1 << 20
MAX_MEMBER_BYTES = 8**11 - 1
"""What a header's size field can say: a byte short of 8 GiB."""


class Member(NamedTuple):
    name: str
    offset: int
    size: int


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def add(self, name: str, chunks: Iterable[bytes]) -> None:
        start = self._file.tell()
        self._file.write(bytes(BLOCK))
        size = sum(map(self._file.write, chunks))
        require_within(name, size, MAX_MEMBER_BYTES)
        self._file.write(bytes(-size % BLOCK))
        self._file.seek(start)
        self._file.write(_header(name, size))
        self._file.seek(0, io.SEEK_END)

    def finish(self) -> None:
        self._file.write(END)


class Reader:
    """Members are asked for by name, in order. Any other layout is refused."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._next = 0

    def expect(self, name: str, max_bytes: int = MAX_MEMBER_BYTES) -> Member:
        header = self._at(self._next, BLOCK)
        size = int(header[124:135], 8) if re.fullmatch(rb"[0-7]{11}", header[124:135]) else 0
        if header != _header(name, size):
            raise _malformed(self._misfit(name, header))
        require_within(name, size, max_bytes)
        member, padding = Member(name, self._next + BLOCK, size), -size % BLOCK
        self._next = member.offset + size + padding
        if self._next > self._size:
            raise _malformed(f"it is cut short inside {name}")
        if any(self._at(member.offset + size, padding)):
            raise _malformed(f"the padding after {name} was changed")
        return member

    def expect_end(self) -> None:
        rest = self._at(self._next, len(END) + 1)
        if rest != END:
            extra = _name_in(rest)
            raise _malformed(f"it holds {extra!r}, which was not signed" if extra else "its end was changed")

    def chunks(self, member: Member) -> Iterator[bytes]:
        for start in range(0, member.size, CHUNK_BYTES):
            yield self._at(member.offset + start, min(CHUNK_BYTES, member.size - start))

    def read(self, member: Member) -> bytes:
        return self._at(member.offset, member.size)

    def sha256(self, member: Member) -> str:
        hasher = hashlib.sha256()
        for chunk in self.chunks(member):
            hasher.update(chunk)
        return hasher.hexdigest()

    def _at(self, offset: int, size: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(size)

    def _misfit(self, name: str, header: bytes) -> str:
        found = _name_in(header)
        if found == name:
            return f"the header of {name} was changed, as by unpacking the bundle and packing it again"
        if self._next == 0:
            return f"it does not start with {name}, so it is not what `verbfleet receipt export` writes"
        return f"it holds {found!r} where {name} belongs" if found else f"{name} is missing"


def _header(name: str, size: int) -> bytes:
    """POSIX ustar: a plain file, mode 644, with no owner and no time."""
    before = b"%b0000644\x000000000\x000000000\x00%011o\x0000000000000\x00" % (
        name.encode().ljust(100, b"\0"),
        size,
    )
    after = (b"0" + bytes(100) + b"ustar\x0000").ljust(BLOCK - len(before) - 8, b"\0")
    return before + b"%06o\x00 " % sum(before + b" " * 8 + after) + after


def _name_in(header: bytes) -> str:
    return header[:100].partition(b"\0")[0].decode(errors="replace") if header[257:262] == b"ustar" else ""


def require_within(name: str, size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TooLarge(f"the bundle's {name} has {size:,} bytes, and the limit is {max_bytes:,}")


def _malformed(why: str) -> Refusal:
    return Refusal(f"the bundle is not as it was exported: {why}", code="bundle_malformed")
