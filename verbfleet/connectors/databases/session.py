"""What PostgreSQL and SQLite have in common: a session, and the markers of what has been written once."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from verbfleet.connectors.link import Link

Row = dict[str, Any]
Params = Mapping[str, Any] | Sequence[Mapping[str, Any]]

MARKERS = "verbfleet_writes"
MARKER_COLUMNS = "(key text PRIMARY KEY, result text, written_at timestamptz DEFAULT CURRENT_TIMESTAMP)"
STATEMENT_FAILED = "statement_failed"


class Session(ABC):
    """One connection to a user's database. Closing it rolls back whatever is not committed."""

    def __init__(self, link: Link) -> None:
        self.link = link

    @abstractmethod
    def execute(self, sql: str, params: Params | None = None) -> list[Row]:
        """One of verbfleet's own statements. Without `params`, its text is sent as it is."""

    @abstractmethod
    def execute_guarded(self, sql: str, params: Params) -> list[Row]:
        """A pack's statement, which cannot end the transaction or write through a read-only connection."""

    @abstractmethod
    def begin(self) -> None: ...

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def create_markers(self, table: str) -> None: ...

    def claim(self, table: str, key: str) -> bool:
        """False if the key has been committed. Another transaction that has claimed it is waited for."""
        insert = f"INSERT INTO {table} (key) VALUES (:key) ON CONFLICT DO NOTHING RETURNING key"
        return bool(self.execute(insert, {"key": key}))

    def record(self, table: str, key: str, result: Any) -> None:
        text = to_json(result, bytes_mode="hex", inf_nan_mode="strings", fallback=str).decode()
        self.execute(f"UPDATE {table} SET result = :result WHERE key = :key", {"key": key, "result": text})

    def recorded(self, table: str, key: str) -> Any:
        found = self.execute(f"SELECT result FROM {table} WHERE key = :key", {"key": key})
        return json.loads(found[0]["result"]) if found else None
