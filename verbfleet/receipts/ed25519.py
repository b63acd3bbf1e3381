"""Ed25519 keys, in the PEM forms that OpenSSL writes.

The libraries are imported on first use: securesystemslib loads boto3 wherever that is installed, and most
commands sign nothing.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
    from securesystemslib.signer import Key  # type: ignore[attr-defined]


@dataclass(frozen=True)
class PublicKey:
    pem: str

    @classmethod
    def of(cls, key: "Ed25519PublicKey") -> "PublicKey":
        from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

        return cls(key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode())

    @classmethod
    def all_in(cls, pem: str) -> list["PublicKey"]:
        """Keys of other algorithms are passed over."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
        from cryptography.hazmat.primitives.serialization import load_pem_public_key

        return [cls.of(key) for key in _load(pem, load_pem_public_key) if isinstance(key, Ed25519PublicKey)]

    @cached_property
    def verifier(self) -> "Key":
        from cryptography.hazmat.primitives.serialization import load_pem_public_key
        from securesystemslib.signer import SSlibKey  # type: ignore[attr-defined]

        return SSlibKey.from_crypto(load_pem_public_key(self.pem.encode()))

    @property
    def key_id(self) -> str:
        return self.verifier.keyid


class PrivateKey:
    def __init__(self, key: "Ed25519PrivateKey | None" = None) -> None:
        """With no key, a new one."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from securesystemslib.signer import CryptoSigner  # type: ignore[attr-defined]

        key = key or Ed25519PrivateKey.generate()
        self.signer = CryptoSigner(key)
        self.public = PublicKey.of(key.public_key())
        self.pem = self.signer.private_bytes.decode()

    @classmethod
    def first_in(cls, pem: str) -> "PrivateKey | None":
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        keys = _load(pem, lambda block: load_pem_private_key(block, None))
        return next((cls(key) for key in keys if isinstance(key, Ed25519PrivateKey)), None)


def _load(pem: str, load: Callable[[bytes], Any]) -> Iterator[Any]:
    """Each block of a PEM text that `load` can read. TypeError is what an encrypted key raises."""
    from cryptography.exceptions import UnsupportedAlgorithm

    for block in re.findall(r"-----BEGIN [A-Z ]+-----[^-]*-----END [A-Z ]+-----", pem):
        with suppress(ValueError, TypeError, UnsupportedAlgorithm):
            yield load(block.encode())
