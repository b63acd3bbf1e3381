"""The id that a fleet's database, blob root and broker all carry."""

import uuid
from functools import cached_property

from verbfleet.errors import Misconfigured
from verbfleet.store.blobs.store import Blobs
from verbfleet.store.store import Store

FLEET_ID_NAME = "fleet_id"
_BLOBS_CLAIMED = "blob_root_claimed"


class Identity:
    def __init__(self, store: Store, blobs: Blobs) -> None:
        self._store = store
        self._blobs = blobs
        self._same_blobs = False

    @cached_property
    def fleet_id(self) -> str:
        return self._store.metadata.setdefault(FLEET_ID_NAME, uuid.uuid4().hex)

    def require_broker(self, owner: str | None, location: str) -> None:
        if owner not in (None, self.fleet_id):
            raise self._mismatch(
                f"the broker {location} serves fleet {owner}",
                "set VERBFLEET_DATABASE_URL (or VERBFLEET_HOME) as that fleet's workers do, "
                "or give this fleet a Redis database of its own",
            )

    def require_blobs(self) -> None:
        """The first blob root that a database is used with is the only one it can be used with."""
        if self._same_blobs:
            return
        owner = self._blobs.fleet_id()
        if owner is None and self._store.metadata.get(_BLOBS_CLAIMED) is None:
            owner = self._blobs.claim_fleet_id(self.fleet_id)
        owner = owner or self._blobs.fleet_id()  # Another process may have claimed it just now.
        if owner != self.fleet_id:
            raise self._mismatch(
                f"the blob root belongs to {f'fleet {owner}' if owner else 'no fleet'}",
                "set VERBFLEET_BLOB_URL and VERBFLEET_DATABASE_URL as the rest of the fleet does. If the "
                f"blobs are gone for good, write {self.fleet_id} to a file `fleet-id` in the blob root",
            )
        self._store.metadata.setdefault(_BLOBS_CLAIMED, "yes")
        self._same_blobs = True

    def _mismatch(self, found: str, remedy: str) -> Misconfigured:
        message = (
            f"{found}, but the database {self._store.database} is that of fleet {self.fleet_id}; {remedy}"
        )
        return Misconfigured(message, code="fleet_mismatch")
