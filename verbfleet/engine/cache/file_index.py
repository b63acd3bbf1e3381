"""The cache's index in one SQLite file, for the processes of one machine. It is never synced to disk."""

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from verbfleet.engine.cache.index import INLINE_BYTES, IndexItem
from verbfleet.errors import Unreachable
from verbfleet.settings import Settings

T = TypeVar("T")

# A replaced row gets a new rowid, so rowids are in order of age.
_SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS entries (key TEXT UNIQUE, size INTEGER, expires REAL, record BLOB);
CREATE TABLE IF NOT EXISTS locks (key TEXT PRIMARY KEY, holder TEXT, expires REAL) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS total AS SELECT 0 AS size;
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON entries BEGIN UPDATE total SET size = size + new.size; END;
CREATE TRIGGER IF NOT EXISTS gone AFTER DELETE ON entries BEGIN UPDATE total SET size = size - old.size; END;
PRAGMA user_version = 1;
COMMIT;
"""
_OLDEST = "SELECT key, size, expires, (SELECT size FROM total) FROM entries ORDER BY rowid LIMIT 1"
_LOCK = """
INSERT INTO locks VALUES (:key, :holder, :now + :lease) ON CONFLICT (key) DO UPDATE
SET holder = :holder, expires = :now + :lease WHERE holder = :holder OR expires <= :now
"""
_BATCH = 500

# SQLite's locks go wrong in a child that inherits an open connection, so all are closed before a fork.
_connection_lock = threading.Lock()
_indexes: "weakref.WeakSet[FileIndex]" = weakref.WeakSet()


def _before_fork() -> None:
    _connection_lock.acquire()
    for index in _indexes:
        index.close()


os.register_at_fork(
    before=_before_fork, after_in_parent=_connection_lock.release, after_in_child=_connection_lock.release
)


class FileIndex:
    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path.absolute()
        self.location = str(self._path)
        self._settings = settings
        self._connection: sqlite3.Connection | None = None

    def get(self, keys: Sequence[str]) -> list[bytes | None]:
        def read(db: sqlite3.Connection) -> list[bytes | None]:
            found: dict[str, bytes] = {}
            for start in range(0, len(keys), _BATCH):
                batch = keys[start : start + _BATCH]
                marks = ",".join("?" * len(batch))
                query = f"SELECT key, record FROM entries WHERE expires > ? AND key IN ({marks})"
                found.update(db.execute(query, (time.time(), *batch)))
            return [found.get(key) for key in keys]

        return self._run(read)

    def put(self, entries: Sequence[IndexItem]) -> list[str]:
        def write(db: sqlite3.Connection) -> list[str]:
            now = time.time()
            expires = now + self._settings.cache_ttl_seconds
            rows = [(entry.key, entry.size, expires, entry.record) for entry in entries]
            with db:
                db.execute("BEGIN IMMEDIATE")
                db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
                return self._trim(db, now)

        return self._run(write)

    def delete(self, keys: Sequence[str]) -> None:
        self._run(lambda db: db.executemany("DELETE FROM entries WHERE key = ?", [(key,) for key in keys]))

    def lock(self, key: str, holder: str) -> bool:
        values = {"key": key, "holder": holder, "now": time.time(), "lease": self._settings.lease_seconds}
        return self._run(lambda db: db.execute(_LOCK, values).rowcount == 1)

    def unlock(self, key: str, holder: str) -> None:
        self._run(lambda db: db.execute("DELETE FROM locks WHERE key = ? AND holder = ?", (key, holder)))

    def sizes(self) -> dict[str, int]:
        query = "SELECT key, size FROM entries WHERE expires > ?"
        return self._run(lambda db: dict(db.execute(query, (time.time(),))))

    def erase(self, scope: str) -> None:
        def erase(db: sqlite3.Connection) -> None:
            db.execute("DELETE FROM entries WHERE key GLOB ?", (f"*:{scope}:*",))
            db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")  # Or the free pages would keep them.

        if self._path.exists():
            self._run(erase)

    def clear(self) -> None:
        script = "DELETE FROM entries; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"
        try:
            self._run(lambda db: db.executescript(script))
        except Unreachable:
            # On a full disk, even deleting rows fails.
            with _connection_lock, suppress(OSError):
                self._discard()
                return
            raise

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _trim(self, db: sqlite3.Connection, now: float) -> list[str]:
        dropped = []
        while oldest := db.execute(_OLDEST).fetchone():
            key, size, expires, total = oldest
            if total <= self._settings.cache_max_bytes and expires > now:
                break
            db.execute("DELETE FROM entries WHERE key = ?", (key,))
            if size > INLINE_BYTES:
                dropped.append(key)
        return dropped

    def _run(self, action: Callable[[sqlite3.Connection], T]) -> T:
        with _connection_lock:
            try:
                return self._run_or_start_afresh(action)
            except (sqlite3.Error, OSError) as error:
                self.close()
                raise Unreachable(f"the cache file {self.location} cannot be used: {error}") from None

    def _run_or_start_afresh(self, action: Callable[[sqlite3.Connection], T]) -> T:
        try:
            return action(self._connection or self._connect())
        except sqlite3.DatabaseError as error:
            if not getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise
        self._discard()
        return action(self._connect())

    def _discard(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(self._path, timeout=2, isolation_level=None, check_same_thread=False)
        self._connection = db
        _indexes.add(self)
        db.executescript("PRAGMA synchronous = OFF; PRAGMA recursive_triggers = ON")
        deadline = time.monotonic() + 2
        while not db.execute("PRAGMA user_version").fetchone()[0]:
            try:
                db.executescript(_SCHEMA)
            except sqlite3.OperationalError as error:
                # Two processes that both switch a new file to WAL are refused without any waiting.
                if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                    raise
        return db
