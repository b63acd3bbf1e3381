"""What the services of this package work with: a fleet, and one caller in one scope."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from verbfleet.engine.compiler.catalog import Catalog
from verbfleet.errors import Refusal
from verbfleet.jobs.intake import Sender
from verbfleet.schemas.job import Role

if TYPE_CHECKING:
    from verbfleet.jobs.service import ServiceDependencies

MAX_LISTED = 1000


class ScopedService:
    def __init__(
        self,
        fleet: "ServiceDependencies",
        sender: Sender,
        require: Callable[[Role, str], None],
        catalog: Callable[[], Catalog],
    ) -> None:
        """`require` refuses a caller who lacks a role."""
        self._fleet = fleet
        self._store = fleet.store
        self._sender = sender
        self._scope = sender.scope
        self._require = require
        self._catalog = catalog


def require_limit(limit: int) -> int:
    if not 1 <= limit <= MAX_LISTED:
        raise Refusal(f"the limit is from 1 to {MAX_LISTED}, not {limit}")
    return limit
