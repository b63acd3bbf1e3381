"""Bearer tokens. Each is 256 random bits, so a plain SHA-256 keeps it as safe as a slow hash would."""

import secrets
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import bindparam, insert, select, update

from verbfleet.errors import Conflict, NotFound
from verbfleet.schemas.base import Document, clip
from verbfleet.schemas.canonical import sha256
from verbfleet.schemas.job import Meta, Role
from verbfleet.store.database.connection import NOW, Database, Row
from verbfleet.store.database.tables.tokens import tokens

PREFIX = "vf_"
ID_LENGTH = 12

_LIVE = tokens.c.revoked_at.is_(None)
_FIND = select(tokens).where(tokens.c.sha256 == bindparam("digest"), _LIVE)


class Token(Document):
    id: str
    """The start of the token's SHA-256."""
    name: str
    scope: str
    role: Role
    queues: list[str] | None = None
    """Those that it may use, or null for any."""
    created_at: datetime
    revoked_at: datetime | None


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str, scope: str, role: Role, queues: Sequence[str] = ()) -> str:
        """The secret, which cannot be had again. Tokens may share a name, so one can replace another."""
        Meta.parse({"scope": scope, "actor": name}, "the token")
        for queue in queues:
            Meta.parse({"queue": queue}, "the token")
        secret = PREFIX + secrets.token_urlsafe(32)
        values = {"sha256": digest_of(secret), "name": name, "scope": scope, "role": role}
        self._database.run(insert(tokens).values(**values, queues=" ".join(queues) or None, created_at=NOW))
        return secret

    def find(self, secret: str) -> Token | None:
        """None if it is unknown or revoked."""
        row = self._database.first(_FIND, {"digest": digest_of(secret)})
        return None if row is None else token_of(row)

    def ever_created(self) -> bool:
        return self._database.first(select(tokens.c.sha256).limit(1)) is not None

    def all(self, scope: str | None = None) -> list[Token]:
        rows = self._database.run(select(tokens).order_by(tokens.c.created_at))
        return [token_of(row) for row in rows if scope in (None, row.scope)]

    def revoke(self, name_or_id: str, scope: str | None = None) -> list[Token]:
        """Revoke the token with this id, or all with this name in one scope."""
        matches = [token for token in self.all(scope) if name_or_id in (token.id, token.name)]
        if not matches:
            raise NotFound(f"there is no token {clip(name_or_id, 80)!r}; see `verbfleet token list`")
        live = [token for token in matches if token.revoked_at is None]
        if len(scopes := sorted({token.scope for token in live})) > 1:
            raise Conflict(f"the scopes {', '.join(scopes)} each have a token of that name; give --scope")
        for token in live:
            chosen = tokens.c.sha256.startswith(token.id)
            self._database.run(update(tokens).where(chosen, _LIVE).values(revoked_at=NOW))
        return live


def digest_of(secret: str) -> str:
    return sha256(secret.encode(errors="replace"))


def token_of(row: Row) -> Token:
    return Token(
        id=row.sha256[:ID_LENGTH],
        name=row.name,
        scope=row.scope,
        role=row.role,
        queues=row.queues and row.queues.split(),
        created_at=datetime.fromtimestamp(row.created_at, UTC),
        revoked_at=row.revoked_at and datetime.fromtimestamp(row.revoked_at, UTC),
    )
