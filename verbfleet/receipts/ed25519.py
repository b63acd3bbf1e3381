"""Ed25519 keys, in the PEM forms that OpenSSL writes."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from securesystemslib.signer import CryptoSigner, Key, SSlibKey  # type: ignore[attr-defined]


@dataclass(frozen=True)
class PublicKey:
    pem: str

    @classmethod
    def of(cls, key: Ed25519PublicKey) -> "PublicKey":
        pem = key.public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
        return cls(pem.decode())

    @classmethod
    def all_in(cls, pem: str) -> list["PublicKey"]:
        """Keys of other algorithms are passed over."""
        keys = _load(pem, serialization.load_pem_public_key)
        return [cls.of(key) for key in keys if isinstance(key, Ed25519PublicKey)]

    @cached_property
    def verifier(self) -> Key:
        return SSlibKey.from_crypto(serialization.load_pem_public_key(self.pem.encode()))

    @property
    def key_id(self) -> str:
        return self.verifier.keyid


class PrivateKey:
    def __init__(self, key: Ed25519PrivateKey | None = None) -> None:
        """With no key, a new one."""
        key = key or Ed25519PrivateKey.generate()
        self.signer = CryptoSigner(key)
        self.public = PublicKey.of(key.public_key())
        self.pem = self.signer.private_bytes.decode()

    @classmethod
    def first_in(cls, pem: str) -> "PrivateKey | None":
        keys = _load(pem, lambda block: serialization.load_pem_private_key(block, None))
        return next((cls(key) for key in keys if isinstance(key, Ed25519PrivateKey)), None)


def _load(pem: str, load: Callable[[bytes], Any]) -> Iterator[Any]:
    """Each block of a PEM text that `load` can read. TypeError is what an encrypted key raises."""
    for block in re.findall(r"-----BEGIN [A-Z ]+-----[^-]*-----END [A-Z ]+-----", pem):
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            yield load(block.encode())
