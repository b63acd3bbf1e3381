"""Ed25519 keys, in the PEM forms that OpenSSL writes.

RFC 8410 makes each form a fixed prefix and 32 bytes. Reading them here spares every local run the import of
`cryptography`'s general parser, which takes twice as long as that of the rest of the library.
"""

import base64
import binascii
import re
from dataclasses import dataclass
from functools import cached_property

from verbfleet.schemas.canonical import digest

_PREFIXES = {
    "PRIVATE": bytes.fromhex("302e020100300506032b657004220420"),
    "PUBLIC": bytes.fromhex("302a300506032b6570032100"),
}


@dataclass(frozen=True)
class PublicKey:
    raw: bytes

    @classmethod
    def all_in(cls, pem: str) -> list["PublicKey"]:
        return [cls(raw) for raw in _read(pem, "PUBLIC")]

    @cached_property
    def key_id(self) -> str:
        """The id that securesystemslib gives the same key. It tries only signatures that bear it."""
        return digest({"keytype": "ed25519", "scheme": "ed25519", "keyval": {"public": self.raw.hex()}})

    @property
    def pem(self) -> str:
        return _write(self.raw, "PUBLIC")

    def signed(self, message: bytes, signature: bytes) -> bool:
        from cryptography.exceptions import InvalidSignature
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

        try:
            Ed25519PublicKey.from_public_bytes(self.raw).verify(signature, message)
        except InvalidSignature:
            return False
        return True


class PrivateKey:
    def __init__(self, seed: bytes | None = None) -> None:
        """With no seed, a new key."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        self._key = Ed25519PrivateKey.from_private_bytes(seed) if seed else Ed25519PrivateKey.generate()
        self.public = PublicKey(self._key.public_key().public_bytes_raw())

    @classmethod
    def first_in(cls, pem: str) -> "PrivateKey | None":
        return next(map(cls, _read(pem, "PRIVATE")), None)

    @property
    def pem(self) -> str:
        return _write(self._key.private_bytes_raw(), "PRIVATE")

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)


def _read(pem: str, kind: str) -> list[bytes]:
    """The Ed25519 keys in a text. Keys of other algorithms are passed over."""
    found = []
    for body in re.findall(rf"-----BEGIN {kind} KEY-----([A-Za-z0-9+/=\s]*)-----END", pem, re.ASCII):
        try:
            der = base64.b64decode(body)
        except binascii.Error:
            continue
        if der[:-32] == _PREFIXES[kind]:
            found.append(der[-32:])
    return found


def _write(raw: bytes, kind: str) -> str:
    body = base64.b64encode(_PREFIXES[kind] + raw).decode()
    return f"-----BEGIN {kind} KEY-----\n{body}\n-----END {kind} KEY-----\n"
