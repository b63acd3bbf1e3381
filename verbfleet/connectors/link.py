"""A connection in use: its secret, its limits, and errors that name it and never the secret."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from verbfleet.connectors.addresses import FORBIDDEN, Reach
from verbfleet.errors import ConnectionFailed, Forbidden, Misconfigured, Refusal
from verbfleet.schemas.base import clip
from verbfleet.schemas.connections import Connection
from verbfleet.settings import Settings

DENIED = "connection_denied"
UNREACHABLE = "connection_unreachable"
LOST = "connection_lost"
SOURCE_NOT_FOUND = "source_not_found"


@dataclass(frozen=True)
class Link:
    connection: Connection
    settings: Settings
    reach: Reach
    pulse: Callable[[], None]
    """Called often during long work. It raises when the work must stop."""

    @classmethod
    def open(
        cls, connection: Connection, settings: Settings, scope: str, pulse: Callable[[], None]
    ) -> "Link":
        reach = Reach(settings, scope)
        reach.require(connection, restricted=connection.restricted)
        return cls(connection, settings, reach, pulse)

    @property
    def secret(self) -> str | None:
        if (variable := self.connection.password_env) is None:
            return None
        if not (secret := os.environ.get(variable, "").rstrip("\r\n")):
            message = f"its secret is in the variable {variable}, which is not set where the job runs"
            raise Misconfigured(self._told(message), code="secret_missing")
        return secret

    def require_writable(self) -> None:
        if not self.connection.writable:
            message = self._told("it is read-only; to write through it, add it again with --writable")
            raise Forbidden(message, code="connection_read_only")

    def refusal(self, why: str, code: str | None = None) -> Refusal:
        return Refusal(self._told(why), code=code)

    def outside(self, path: str) -> Forbidden:
        return Forbidden(self._told(f"the path {clip(path, 200)!r} leads outside it"), code=FORBIDDEN)

    def failure(self, why: str, code: str = LOST) -> ConnectionFailed:
        return ConnectionFailed(self._told(why), code=code)

    def _told(self, why: str) -> str:
        if secret := os.environ.get(self.connection.password_env or "", "").strip():
            why = why.replace(secret, "***")
        return f"connection {self.connection.name!r}: {clip(' '.join(why.split()), 1000)}"
