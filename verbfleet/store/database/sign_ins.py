"""The console's sign-ins. A cookie stands for a token, for a time, and tells nothing of it."""

import secrets

from sqlalchemy import bindparam, delete, insert, select

from verbfleet.store.database.connection import NOW, Database
from verbfleet.store.database.tables.sign_ins import sign_ins
from verbfleet.store.database.tables.tokens import tokens
from verbfleet.store.database.tokens import Token, digest_of, token_of

SIGN_IN_SECONDS = 7 * 86_400

_FIND = (
    select(tokens)
    .join(sign_ins, sign_ins.c.token_sha256 == tokens.c.sha256)
    .where(
        sign_ins.c.sha256 == bindparam("digest"), sign_ins.c.expires_at > NOW, tokens.c.revoked_at.is_(None)
    )
)


class SignIns:
    def __init__(self, database: Database) -> None:
        self._database = database

    def begin(self, token_secret: str) -> str:
        """The cookie's value, which cannot be had again."""
        cookie = secrets.token_urlsafe(32)
        digests = {"sha256": digest_of(cookie), "token_sha256": digest_of(token_secret)}
        self._database.run(delete(sign_ins).where(sign_ins.c.expires_at <= NOW))
        self._database.run(insert(sign_ins).values(**digests, expires_at=NOW + SIGN_IN_SECONDS))
        return cookie

    def find(self, cookie: str) -> Token | None:
        """None once the sign-in has ended or expired, or its token is revoked."""
        row = self._database.first(_FIND, {"digest": digest_of(cookie)})
        return None if row is None else token_of(row)

    def end(self, cookie: str) -> None:
        self._database.run(delete(sign_ins).where(sign_ins.c.sha256 == digest_of(cookie)))
