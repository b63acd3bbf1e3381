"""The fleet's signing key, which is a file, and the record of every public key that has signed."""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from sqlalchemy import select

from verbfleet.errors import Misconfigured, Refusal, Unavailable
from verbfleet.receipts.ed25519 import PrivateKey, PublicKey
from verbfleet.sandbox.process import readable_folder_of
from verbfleet.schemas.receipts import RecordedKey
from verbfleet.settings import Settings
from verbfleet.store.database.connection import Database
from verbfleet.store.database.metadata import FleetMetadata
from verbfleet.store.database.tables.metadata import fleet_metadata

KEY_FILE = "signing-key.pem"
MAX_KEY_BYTES = 1 << 16
HOW_TO_MAKE = "`openssl genpkey -algorithm ed25519` makes one"

_KEY_PREFIX = "public-key:"


def signing_key(settings: Settings, database: Database) -> PrivateKey:
    """The key as its file holds it now, so a running worker follows a rotation. It is on record already."""
    path = settings.signing_key or settings.home / KEY_FILE
    try:
        if settings.signing_key is None and not path.exists():
            _require_hidden(path)
            # A link cannot replace a file, so processes that race here all end up with the winner's key.
            _write(PrivateKey(), path, os.link)
        found = path.stat()
        return _load(path, (found.st_ino, found.st_mtime_ns, found.st_size), database)
    except OSError as error:
        fix = "Correct VERBFLEET_SIGNING_KEY" if settings.signing_key else "Let this user read it"
        raise Misconfigured(f"cannot read the signing key {path}: {error.strerror}. {fix}") from None


def rotate(settings: Settings, database: Database) -> PublicKey:
    """Replace the key under the home folder. The old private key is gone; its public key stays on record."""
    if settings.signing_key:
        raise Refusal(
            f"VERBFLEET_SIGNING_KEY names a key of your own; to rotate it, replace {settings.signing_key} "
            f"({HOW_TO_MAKE}). Workers use the new key from their next job"
        )
    path = settings.home / KEY_FILE
    if not path.exists():
        raise Refusal(f"there is no key {path} to rotate; run this where the workers keep theirs")
    key = PrivateKey()
    _record(key.public, database)
    _write(key, path, os.replace)
    return key.public


def recorded_keys(database: Database) -> list[RecordedKey]:
    """Newest first."""
    rows = database.run(select(fleet_metadata.c.text).where(fleet_metadata.c.name.startswith(_KEY_PREFIX)))
    keys = [RecordedKey.model_validate(json.loads(row.text)) for row in rows]
    return sorted(keys, key=lambda key: key.recorded_at, reverse=True)


@lru_cache(maxsize=4)
def _load(path: Path, version: tuple[int, ...], database: Database) -> PrivateKey:
    _require_hidden(path)
    with path.open("rb") as file:
        key = PrivateKey.first_in(file.read(MAX_KEY_BYTES).decode(errors="replace"))
    if key is None:
        raise Misconfigured(f"the signing key {path} is not an unencrypted Ed25519 key in PEM; {HOW_TO_MAKE}")
    _record(key.public, database)
    return key


def _require_hidden(path: Path) -> None:
    if folder := readable_folder_of(path):
        raise Misconfigured(
            f"the signing key {path} lies under {folder}, which code in the sandbox can read; "
            "keep it elsewhere (VERBFLEET_SIGNING_KEY or VERBFLEET_HOME), and replace it if it has been used"
        )


def _record(key: PublicKey, database: Database) -> None:
    record = RecordedKey(key_id=key.key_id, pem=key.pem, recorded_at=datetime.now(UTC))
    FleetMetadata(database).setdefault(_KEY_PREFIX + key.key_id, record.model_dump_json())


def _write(key: PrivateKey, path: Path, publish: Callable[[Path, Path], None]) -> None:
    """The file appears whole or not at all, and only its owner can ever read it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".key-") as scratch:
            draft = Path(scratch) / KEY_FILE
            draft.touch(0o600)
            with draft.open("w") as file:
                file.write(key.pem)
                file.flush()
                os.fsync(file.fileno())
            with suppress(FileExistsError):
                publish(draft, path)
    except OSError as error:
        raise Unavailable(
            f"cannot write the signing key {path}: {error.strerror}. Make room for it, "
            "or name a key with VERBFLEET_SIGNING_KEY"
        ) from None
